#include "process/job.h"

#include "api/session.h"
#include "base/duration.h"
#include "launch/claims.h"
#include "launch/remote.h"
#include "process/attach.h"
#include "process/signal_sentinel.h"
#include "render/message.h"
#include "render/summary.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* New warnings are looked for at least this often. */
#define LONGEST_WAIT_NS NS_PER_S
/* The command's death can be seen before our copy of the Ctrl-C that caused it. */
#define LATE_CTRL_C_NS (100 * NS_PER_MS)

enum { STALLED_READER_MS = 1000 };

struct job {
    struct arguments *arguments;
    enum job_flags flags;
    struct identity identity;
    struct child child;
    struct attachment *attachment; /* NULL without --pid. */
    enum gpu_choice gpu_choice;
    joules_meter *meter;
    struct claims *claims;
    struct exporter *exporter;
    int refusal; /* The exit status, if the user asked for something that cannot be done. */
    size_t notices_seen;
    struct text messages;

    /* What signals have said. */
    bool resized, continued, suspend_wanted, end_wanted, had_ctrl_c;
};

joules_meter *job_meter(const struct job *job)
{
    return job->meter;
}

const struct child *job_child(const struct job *job)
{
    return &job->child;
}

bool job_has_command(const struct job *job)
{
    return job->arguments->operands[0] != NULL;
}

bool job_is_quiet(const struct job *job)
{
    return job->arguments->quiet;
}

bool job_must_end(const struct job *job)
{
    return job->end_wanted || signal_asks_to_end(job->child.fatal_signal);
}

/* ---- Starting ---- */

void job_watch_lightly(struct arguments *arguments)
{
    if (arguments->output)
        joules_config_set(arguments->config, "telemetry", "load,throttle");
}

bool job_init(struct job **job, struct arguments *arguments, enum job_flags flags)
{
    static struct job only;
    only = (struct job){arguments, flags, identity_find()};
    *job = &only;
    if (!exporter_check(&arguments->export)) {
        only.refusal = STATUS_USAGE;
        return false;
    }
    if (!signals_open())
        return false;
    if (job_has_command(*job))
        sentinel_start();
    return true;
}

int job_give_up(struct job *job)
{
    bool goes_on = (job->flags & JOB_MAY_RUN_UNMEASURED) && job_has_command(job) && !job->refusal &&
                   !config_view(job->arguments->config).has_requirement;
    if (goes_on && job->meter)
        session_mark_incomplete(job->meter); /* Its record must not pass for the command's. */
    child_end(&job->child, SIGKILL, 0, -1);
    sentinel_stop();
    attachment_close(job->attachment);
    exporter_stop(job->exporter);
    claims_free(job->claims);
    joules_meter_close(job->meter);
    if (!goes_on)
        return job->refusal ? job->refusal : STATUS_FAILED;
    say("warning: the command runs unmeasured");
    return child_replace_us(job->arguments->operands);
}

static bool out_of_descriptors(void)
{
    int fd = dup(STDERR_FILENO);
    return fd < 0 || close(fd) != 0;
}

static bool divides_work(const struct job *job)
{
    return identity_has_peers(&job->identity) && !job->arguments->every_rank &&
           !job->arguments->pid;
}

/* Only rank 0 prints a summary. */
static bool is_silent_rank(const struct job *job)
{
    return divides_work(job) && job->identity.rank > 0 && !job->arguments->verbose;
}

/* A training log comes from the first rank or, with pipeline parallelism, from the last. */
static bool shows_figures(const struct job *job)
{
    const struct identity *identity = &job->identity;
    return identity->rank == 0 ||
           (job->arguments->export.has_steps && identity->rank == identity->world_size - 1);
}

static void await_gpus(void *context, struct job_turn *turn)
{
    struct job *job = context;
    if (turn->goes_on)
        job->gpu_choice =
            attachment_choose(job->attachment, job->arguments->config, &job->messages);
    turn->goes_on &= job->gpu_choice == GPUS_AWAITED;
    turn->next_ns = joules_now_ns() + ATTACHMENT_POLL_NS;
}

static bool attach(struct job *job)
{
    job->attachment = attachment_new(job->arguments->pid, job->arguments->config);
    if (!job->attachment)
        return false;
    job_run(job, &(struct job_hooks){await_gpus}, job);
    if (job->gpu_choice == GPUS_AWAITED)
        say("nothing was measured");
    return job->gpu_choice == GPUS_CHOSEN;
}

bool job_open(struct job *job, const int streams[3])
{
    char *const *argv = job->arguments->operands;
    joules_config *config = job->arguments->config;
    if (job_has_command(job) && !child_prepare(&job->child, argv, streams, OUR_GROUP)) {
        say("cannot start a process: %s", strerror(errno));
        return false;
    }
    if (job->arguments->pid && !attach(job))
        return false;
    /* A node's ranks would fight over one port or file, but each can push its own devices. */
    bool is_later_rank = divides_work(job) && job->identity.local_rank > 0;
    if (is_later_rank)
        job->arguments->export.prometheus = job->arguments->export.textfile = NULL;
    if (!exporter_prepare(&job->arguments->export, config, &job->exporter)) {
        job->refusal = STATUS_FAILED;
        return false;
    }
    /*
     * Without a command every process on a GPU would count as another job, and so would the other
     * ranks of this one.
     */
    if ((job_has_command(job) || job->attachment) &&
        (job->arguments->output || !job->arguments->quiet))
        joules_config_set(config, "interference",
                          identity_has_peers(&job->identity) ? "throttle" : "on");
    if (divides_work(job))
        job->claims = claims_new(&job->identity, config, shows_figures(job));
    if (job_has_command(job) && !identity_has_peers(&job->identity))
        config_set_command_nodes(config,
                                 remote_nodes(argv, job->identity.allocated_nodes, &job->messages));
    int error = job->attachment ? 0 : joules_config_set_command(config, (const char *const *)argv);
    if (error || (error = joules_meter_open(config, &job->meter))) {
        if (error != JOULES_ENOMEM && !out_of_descriptors())
            job->refusal = STATUS_FAILED;
        say("%s", joules_last_error());
        return false;
    }
    claims_start(job->claims, job->meter);
    attachment_start(job->attachment, job->meter);
    /* What is wrong at the start is mostly the same on every node, and each record has its own. */
    while (is_silent_rank(job) && joules_meter_notice(job->meter, job->notices_seen))
        job->notices_seen++;
    return exporter_start(job->exporter, job->meter, config, job->arguments->quiet || is_later_rank,
                          &job->messages);
}

void job_start_accounting(struct job *job, struct step_accounting *accounting,
                          struct step_display display)
{
    if (job_is_quiet(job))
        display.show = NULL;
    else
        display.messages = &job->messages;
    accounting_start(accounting, job->meter, display,
                     (struct step_listener){exporter_set_metric, exporter_add_step, job->exporter});
}

/* ---- The loop ---- */

struct text *job_messages(struct job *job)
{
    const joules_notice *notice;
    for (; job->meter && (notice = joules_meter_notice(job->meter, job->notices_seen));
         job->notices_seen++)
        if (notice->warning)
            message_add_notice(&job->messages, notice);
    exporter_collect_warnings(job->exporter, &job->messages);
    return &job->messages;
}

static bool is_writable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLOUT}, 1, timeout_ms) == 1;
}

void job_print_messages(struct job *job)
{
    struct text *messages = job_messages(job);
    if (messages->length > 0 && is_writable(STDERR_FILENO, 0)) {
        message_print(messages);
        text_clear(messages);
    }
}

static void handle_signals(struct job *job)
{
    struct signal_info info;
    while (signals_take(&info)) {
        int number = info.number;
        /* A HUP from the terminal means that it has gone, which the command must hear of. */
        if (number == SIGHUP && (job->flags & JOB_HANGUP_REOPENS) && info.origin != FROM_TERMINAL) {
            joules_meter_reopen(job->meter);
            continue;
        }
        job->resized |= number == SIGWINCH;
        job->continued |= number == SIGCONT;
        job->had_ctrl_c |= number == SIGINT && info.origin != FROM_PROCESS;
        if (number == SIGTSTP || number == SIGCONT)
            job->suspend_wanted = number == SIGTSTP;
        if (signal_asks_to_end(number) && (!job_has_command(job) || job->child.exited))
            job->end_wanted = true;
        child_forward_signal(&job->child, &info);
        child_update(&job->child);
    }
}

void job_wait(struct job *job, const int fds[SIGNALS_MOST_FDS], int64_t deadline_ns)
{
    struct pollfd events[SIGNALS_MOST_FDS];
    for (size_t i = 0; i < SIGNALS_MOST_FDS; i++)
        events[i] = (struct pollfd){fds ? fds[i] : -1, POLLIN};
    if (signals_wait(events, SIGNALS_MOST_FDS,
                     min_ns(deadline_ns, joules_now_ns() + LONGEST_WAIT_NS)))
        handle_signals(job);
}

/* The shell watches us, so after Ctrl-Z we stop when the command does, and not if it carries on. */
static bool should_suspend(const struct job *job)
{
    return job->suspend_wanted && (job->child.stop_signal || !job_has_command(job));
}

static void suspend(struct job *job)
{
    /* Raised first and checked after, because a SIGCONT cancels only a stop that is pending. */
    raise(SIGTSTP);
    child_update(&job->child);
    if (!should_suspend(job))
        raise(SIGCONT);
    signals_deliver(SIGTSTP);
    job->suspend_wanted = false;
}

void job_run(struct job *job, const struct job_hooks *hooks, void *context)
{
    if (!job->child.started) {
        job_print_messages(job);
        handle_signals(job);
        if (job_has_command(job))
            child_start(&job->child);
    }
    for (;;) {
        bool is_over = job_has_command(job) ? job->child.exited : job_must_end(job);
        is_over |= job->meter && !attachment_goes_on(job->attachment, job->meter);
        struct job_turn turn = {!is_over, job->resized, job->continued, .fds = {-1, -1, -1},
                                .next_ns = INT64_MAX};
        job->resized = job->continued = false;
        if (hooks && hooks->turn)
            hooks->turn(context, &turn);
        if (!turn.goes_on)
            return;
        if (!turn.holds_messages)
            job_print_messages(job);
        if (job->attachment)
            turn.next_ns = min_ns(turn.next_ns, joules_now_ns() + ATTACHMENT_POLL_NS);
        job_wait(job, turn.fds, turn.next_ns);
        if (should_suspend(job)) {
            if (hooks && hooks->before_suspend)
                hooks->before_suspend(context);
            suspend(job);
        }
    }
}

/* False if we must end and nobody reads. */
static bool wait_for_reader(struct job *job, int fd)
{
    while (!is_writable(fd, 0)) {
        if (job_must_end(job))
            return is_writable(fd, STALLED_READER_MS);
        signals_wait(&(struct pollfd){fd, POLLOUT}, 1, INT64_MAX);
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

/* ---- Ending ---- */

void job_stop(struct job *job)
{
    if (job_has_command(job))
        joules_meter_set_outcome(job->meter, job->child.status, job->child.cpu_time_s);
    /* After a failure the launcher must hear of it at once, and may soon kill us. */
    claims_hand_over(job->claims, job->child.status == 0);
    if (job->meter)
        joules_meter_stop(job->meter);
    claims_free(job->claims);
    job->claims = NULL;
    attachment_close(job->attachment);
    sentinel_stop();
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

static void add_summary(struct text *lines, const struct job *job, const char *remarks)
{
    if (job->arguments->verbose)
        summary_add_details(lines, job->meter);
    summary_add_why_unmeasured(lines, job->meter);
    summary_add_interference(lines, job->meter);
    if (divides_work(job))
        add_rank_note(lines, job);
    text_add(lines, remarks ? remarks : "");
    summary_add_line(lines, job->meter, config_view(job->arguments->config).command_nodes > 1);
}

static bool was_killed_by_ctrl_c(struct job *job)
{
    if (job->child.fatal_signal != SIGINT)
        return false;
    int64_t deadline_ns = joules_now_ns() + LATE_CTRL_C_NS;
    while (!job->had_ctrl_c && joules_now_ns() < deadline_ns)
        job_wait(job, NULL, deadline_ns);
    return job->had_ctrl_c;
}

int job_finish(struct job *job, struct job_ending ending)
{
    exporter_stop(job->exporter);
    struct text *lines = job_messages(job);
    child_explain_failure(&job->child, lines);
    if (job->meter && !ending.no_summary && !job_is_quiet(job) && !is_silent_rank(job))
        add_summary(lines, job, ending.remarks);
    if (lines->length > 0 && wait_for_reader(job, STDERR_FILENO)) {
        if (ending.mid_line)
            write_all(STDERR_FILENO, "\n", 1);
        message_print(lines);
    }
    if (was_killed_by_ctrl_c(job))
        return STATUS_CTRL_C;
    return job->child.status == 0 && ending.failed ? STATUS_FAILED : job->child.status;
}
