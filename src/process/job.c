#include "process/job.h"

#include "api/config.h"
#include "base/duration.h"
#include "base/status.h"
#include "launch/remote.h"
#include "process/signal_sentinel.h"
#include "render/message.h"
#include "render/summary.h"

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
    *job = (struct job){.arguments = arguments, .identity = identity_find()};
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
    exporter_stop();
    claims_free(job->claims);
    joules_meter_close(job->meter);
}

int job_give_up(struct job *job)
{
    char *const *argv = job->arguments->operands;
    bool goes_on = argv[0] && !job->refused && !job->arguments->config->settings.required;
    if (goes_on && job->meter)
        job->meter->lost_at_start = true; /* Its record must not pass for the command's. */
    job_cancel(job);
    if (!goes_on)
        return STATUS_FAILED;
    say("warning: the command runs unmeasured");
    signals_restore(&job->signals);
    execvp(argv[0], argv);
    int error = errno;
    struct text why = {0};
    child_explain_failure(&(struct child){.argv = argv, .exec_error = error}, &why);
    message_print(&why);
    text_free(&why);
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

static bool out_of_descriptors(void)
{
    int fd = dup(STDERR_FILENO);
    return fd < 0 || close(fd) != 0;
}

static bool divides_work(const struct job *job)
{
    return identity_has_peers(&job->identity) && !job->arguments->every_rank;
}

/* Rank 0 speaks for the job. */
static bool is_silent_rank(const struct job *job)
{
    return divides_work(job) && job->identity.rank > 0 && !job->arguments->verbose;
}

/* A training log comes from the first rank or, with pipeline parallelism, from the last. */
static bool shows_figures(const struct job *job)
{
    const struct identity *identity = &job->identity;
    return identity->rank == 0 || (job->finds_steps && identity->rank == identity->world_size - 1);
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
    /* A node's ranks would fight over one port or file. */
    if (divides_work(job) && job->identity.local_rank > 0)
        job->arguments->export = (struct export_options){0};
    job->refused = !exporter_prepare(&job->arguments->export, config);
    if (job->refused)
        return false;
    /* Without a command, no process is ours. */
    if (job_has_command(job) && (job->arguments->output || !job->arguments->quiet))
        /* The job's other ranks cannot be told from another job. */
        joules_config_set(config, "interference",
                          identity_has_peers(&job->identity) ? "throttle" : "on");
    if (divides_work(job))
        job->claims = claims_new(&job->identity, config, shows_figures(job));
    if (job_has_command(job) && !identity_has_peers(&job->identity))
        config->command_nodes = remote_nodes(argv, job->identity.allocated_nodes, &job->messages);
    int error = joules_config_set_command(config, (const char *const *)argv);
    if (error || (error = joules_meter_open(config, &job->meter))) {
        job->refused = error != JOULES_ENOMEM && !out_of_descriptors();
        say("%s", joules_last_error());
        return false;
    }
    claims_start(job->claims, job->meter);
    /* What is wrong at the start is mostly the same on every node, and each record has its own. */
    while (is_silent_rank(job) && joules_meter_notice(job->meter, job->notices_seen))
        job->notices_seen++;
    return exporter_start(job->meter, config, job->arguments->quiet, &job->messages);
}

void job_collect_warnings(struct job *job)
{
    const joules_notice *notice;
    for (; (notice = joules_meter_notice(job->meter, job->notices_seen)); job->notices_seen++)
        if (notice->warning)
            message_add_notice(&job->messages, notice);
    exporter_collect_warnings(&job->messages);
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
    struct signal_info info;
    while (signals_take(&job->signals, &info)) {
        int number = info.number;
        /* A terminal that has gone is something that the job must hear of. */
        if (number == SIGHUP && job->hangup_reopens && info.origin != FROM_TERMINAL) {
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
    /* After a failure the launcher must hear of it at once, and may soon kill us. */
    claims_hand_over(job->claims, job->child.status == 0);
    joules_meter_stop(job->meter);
    claims_free(job->claims);
    job->claims = NULL;
    helper_stop(&job->witness);
}

void job_run(struct job *job)
{
    job_start(job);
    while (!job->child.exited) {
        job_print_messages(job);
        job_wait(job, NULL, 0, INT_MAX);
        if (job_should_suspend(job))
            job_suspend(job);
    }
    job_stop(job);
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

static void add_rank_note(struct text *out, const struct job *job)
{
    message_add(
        out, "this covers what rank %ld of %ld measured on %s; %s", job->identity.rank,
        job->identity.world_size, job->identity.host,
        job->arguments->output
            ? "'joules report' on all the ranks' records gives the whole job"
            : "for the whole job, add '--output job-%j/%h-%r.jsonl' and use 'joules report'");
}

void job_exit_silently(struct job *job)
{
    /* The child's death can be seen before our copy of the Ctrl-C that caused it. */
    int64_t deadline_ns = joules_now_ns() + 100 * NS_PER_MS;
    while (job->child.fatal_signal == SIGINT && !job->child.had_ctrl_c &&
           joules_now_ns() < deadline_ns)
        job_wait_until(job, -1, deadline_ns);
    child_exit_alike(&job->child);
}

void job_exit(struct job *job, const char *remarks)
{
    struct text *lines = &job->messages;
    exporter_stop();
    job_collect_warnings(job);
    if (job_has_command(job))
        child_explain_failure(&job->child, lines);
    if (!job->arguments->quiet && !is_silent_rank(job)) {
        if (job->arguments->verbose)
            summary_add_details(lines, job->meter);
        summary_add_excuse(lines, job->meter);
        summary_add_interference(lines, job->meter);
        if (divides_work(job))
            add_rank_note(lines, job);
        text_add(lines, remarks);
        summary_add_line(lines, job->meter, job->arguments->config->command_nodes > 1);
    }
    if (lines->length > 0 && wait_for_reader(job, STDERR_FILENO)) {
        if (job->mid_line)
            write_all(STDERR_FILENO, "\n", 1);
        message_print(lines);
    }
    job_exit_silently(job);
}
