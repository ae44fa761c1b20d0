#include "cli/job.h"

#include "cli/message.h"
#include "cli/summary.h"
#include "cli/witness.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MS = 1000 };

bool job_has_command(const struct job *job)
{
    return job->arguments->operands[0] != NULL;
}

bool job_init(struct job *job, struct arguments *arguments)
{
    *job = (struct job){.arguments = arguments};
    if (!signals_open(&job->signals)) {
        say("cannot watch for signals: %s", strerror(errno));
        return false;
    }
    /* Without a witness the job still runs; a signal sent to all of it may then come twice. */
    if (job_has_command(job))
        witness_start(&job->witness, &job->signals);
    return true;
}

void job_cancel(struct job *job)
{
    if (job->child.pid != 0)
        child_cancel(&job->child);
    helper_stop(&job->witness);
    joules_meter_close(job->meter);
}

bool job_open(struct job *job, const int outputs[2])
{
    char *const *argv = job->arguments->operands;
    joules_config *config = job->arguments->config;
    if (job_has_command(job) &&
        !child_prepare(&job->child, argv, outputs, &job->signals, &job->witness)) {
        say("cannot start a process: %s", strerror(errno));
        return false;
    }
    if (joules_config_set_command(config, (const char *const *)argv) != 0 ||
        joules_meter_open(config, &job->meter) != 0) {
        say("%s", joules_last_error());
        return false;
    }
    return true;
}

void job_collect_warnings(struct job *job)
{
    const joules_notice *notice;
    for (; (notice = joules_meter_notice(job->meter, job->notices_seen)); job->notices_seen++)
        if (notice->warning)
            message_add_notice(&job->messages, notice);
}

static bool stderr_is_ready(void)
{
    return poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1;
}

void job_print_messages(struct job *job)
{
    job_collect_warnings(job);
    if (job->messages.length > 0 && stderr_is_ready()) {
        message_print(&job->messages);
        text_clear(&job->messages);
    }
}

static void handle_signals(struct job *job)
{
    struct signalfd_siginfo info;
    while (signals_take(&job->signals, &info)) {
        int number = (int)info.ssi_signo;
        if (number == SIGTSTP || number == SIGCONT)
            job->suspend_wanted = number == SIGTSTP;
        if (signal_asks_to_end(number) && (!job_has_command(job) || job->child.exited))
            job->end_wanted = true;
        if (job_has_command(job))
            child_handle_signal(&job->child, &info);
    }
}

void job_start(struct job *job)
{
    job_print_messages(job);
    handle_signals(job);
    if (job_has_command(job))
        child_start(&job->child);
}

void job_wait(struct job *job, const int *fds, size_t fd_count, int timeout_ms)
{
    struct pollfd events[1 + JOB_MAX_WAIT_FDS] = {{job->signals.fd, POLLIN}};
    for (size_t i = 0; i < fd_count; i++)
        events[1 + i] = (struct pollfd){fds[i], POLLIN};
    poll(events, 1 + fd_count, timeout_ms < TICK_MS ? timeout_ms : TICK_MS);
    if (events[0].revents != 0)
        handle_signals(job);
}

bool job_should_suspend(const struct job *job)
{
    return job->suspend_wanted && (job->child.stopped || !job_has_command(job));
}

void job_suspend(struct job *job)
{
    /* Raised first and checked after, because a SIGCONT cancels only a stop that is pending. */
    raise(SIGTSTP);
    if (job_has_command(job))
        child_update(&job->child);
    if (!job_should_suspend(job))
        raise(SIGCONT);
    signals_deliver(SIGTSTP);
    job->suspend_wanted = false;
}

bool job_must_end(const struct job *job)
{
    return job->end_wanted || signal_asks_to_end(job->child.fatal_signal);
}

void job_stop(struct job *job)
{
    if (job_has_command(job))
        joules_meter_set_outcome(job->meter, job->child.status, job->child.cpu_time_s);
    joules_meter_stop(job->meter);
    helper_stop(&job->witness);
}

/* False if we must end and nobody reads stderr. */
static bool wait_for_stderr(struct job *job)
{
    while (!stderr_is_ready()) {
        bool last_try = job_must_end(job);
        struct pollfd events[] = {{STDERR_FILENO, POLLOUT},
                                  {last_try ? -1 : job->signals.fd, POLLIN}};
        if (poll(events, 2, last_try ? TICK_MS : -1) == 0)
            return false;
        handle_signals(job);
    }
    return true;
}

void job_exit(struct job *job, const char *remarks)
{
    struct text *lines = &job->messages;
    job_collect_warnings(job);
    if (job_has_command(job))
        child_explain_failure(&job->child, lines);
    if (!job->arguments->quiet) {
        if (job->arguments->verbose)
            summary_add_details(lines, job->meter);
        summary_add_excuse(lines, job->meter);
        text_add(lines, remarks);
        summary_add_line(lines, job->meter);
    }
    if (lines->length > 0 && wait_for_stderr(job)) {
        if (job->mid_line)
            write_all(STDERR_FILENO, "\n", 1);
        message_print(lines);
    }
    child_exit_alike(&job->child);
}
