#include "cli/job.h"

#include "cli/message.h"
#include "cli/summary.h"
#include "cli/witness.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static bool has_command(const struct job *job)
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
    if (has_command(job))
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
    if (has_command(job) &&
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

static void collect_warnings(struct job *job)
{
    const joules_notice *notice;
    for (; (notice = joules_meter_notice(job->meter, job->notices_seen)); job->notices_seen++)
        if (notice->warning)
            message_add_notice(&job->warnings, notice);
}

static void print_warnings(struct job *job)
{
    collect_warnings(job);
    /* They can wait for a stalled stderr; the child's signals cannot. */
    if (job->warnings.length > 0 && poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1) {
        message_print(&job->warnings);
        text_clear(&job->warnings);
    }
}

void job_start(struct job *job)
{
    print_warnings(job);
    if (has_command(job))
        child_start(&job->child, &job->signals);
}

struct signalfd_siginfo job_next_signal(struct job *job, int fd, int timeout_ms)
{
    print_warnings(job);
    poll((struct pollfd[]){{job->signals.fd, POLLIN}, {fd, POLLIN}}, 2, timeout_ms);
    struct signalfd_siginfo info = {0};
    signals_take(&job->signals, &info);
    return info;
}

void job_stop(struct job *job)
{
    if (has_command(job))
        joules_meter_set_outcome(job->meter, job->child.status, job->child.cpu_time_s);
    joules_meter_stop(job->meter);
    helper_stop(&job->witness);
}

/* False if we are asked to end while nobody reads stderr. */
static bool wait_for_stderr(struct job *job)
{
    for (;;) {
        struct pollfd events[] = {{STDERR_FILENO, POLLOUT}, {job->signals.fd, POLLIN}};
        poll(events, 2, -1);
        struct signalfd_siginfo info;
        if (events[0].revents != 0)
            return true;
        if (signals_take(&job->signals, &info) && signal_asks_to_end((int)info.ssi_signo))
            return false;
    }
}

void job_exit(struct job *job, const char *remarks)
{
    struct text *lines = &job->warnings;
    collect_warnings(job);
    if (has_command(job))
        child_explain_failure(&job->child, lines);
    if (!job->arguments->quiet) {
        if (job->arguments->verbose)
            summary_add_details(lines, job->meter);
        summary_add_excuse(lines, job->meter);
        text_add(lines, remarks);
        summary_add_line(lines, job->meter);
    }
    if (lines->length > 0 && wait_for_stderr(job))
        message_print(lines);
    child_exit_alike(&job->child);
}
