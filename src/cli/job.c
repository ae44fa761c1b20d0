#include "cli/job.h"

#include "base/duration.h"
#include "cli/message.h"
#include "cli/summary.h"
#include "cli/witness.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MS = 1000 };

bool job_has_command(const struct job *job)
{
    return job->arguments->operands[0] != NULL;
}

void job_watch_lightly(struct arguments *arguments)
{
    if (arguments->output)
        joules_config_set(arguments->config, "telemetry", "load,throttle");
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
    /* Without a command, no process is ours. */
    if (job_has_command(job) && (job->arguments->output || !job->arguments->quiet))
        joules_config_set(config, "interference", "on");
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

static bool is_writable(int fd)
{
    return poll(&(struct pollfd){fd, POLLOUT}, 1, 0) == 1;
}

void job_print_messages(struct job *job)
{
    job_collect_warnings(job);
    if (job->messages.length > 0 && is_writable(STDERR_FILENO)) {
        message_print(&job->messages);
        text_clear(&job->messages);
    }
}

static void handle_signals(struct job *job)
{
    struct signalfd_siginfo info;
    while (signals_take(&job->signals, &info)) {
        int number = (int)info.ssi_signo;
        /* The kernel's own is a terminal that has gone, which the job must hear of. */
        if (number == SIGHUP && job->hangup_reopens && info.ssi_code != SI_KERNEL) {
            joules_meter_reopen(job->meter);
            continue;
        }
        job->resized |= number == SIGWINCH;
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

void job_wait_until(struct job *job, int fd, int64_t deadline_ns)
{
    int64_t left_ms = (deadline_ns - joules_now_ns()) / NS_PER_MS + 1;
    job_wait(job, &fd, 1, (int)clamp_ns(left_ms, 0, TICK_MS));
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

/* False if we must end and nobody reads. */
static bool wait_for_reader(struct job *job, int fd)
{
    while (!is_writable(fd)) {
        bool last_try = job_must_end(job);
        struct pollfd events[] = {{fd, POLLOUT}, {last_try ? -1 : job->signals.fd, POLLIN}};
        if (poll(events, 2, last_try ? TICK_MS : -1) == 0)
            return false;
        handle_signals(job);
    }
    return true;
}

bool job_write(struct job *job, int fd, const struct text *text)
{
    /* A pipe that is writable has room for this much. A terminal is given the frame whole. */
    size_t piece = isatty(fd) ? text->length : PIPE_BUF;
    for (size_t done = 0; done < text->length; done += piece) {
        errno = EAGAIN;
        if (!wait_for_reader(job, fd) ||
            !write_all(fd, text->bytes + done,
                       text->length - done < piece ? text->length - done : piece))
            return false;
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
        summary_add_interference(lines, job->meter);
        text_add(lines, remarks);
        summary_add_line(lines, job->meter);
    }
    if (lines->length > 0 && wait_for_reader(job, STDERR_FILENO)) {
        if (job->mid_line)
            write_all(STDERR_FILENO, "\n", 1);
        message_print(lines);
    }
    child_exit_alike(&job->child);
}
