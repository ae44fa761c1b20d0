/*
 * Each stream runs from a tap, past the tally, into an outlet. This thread does all of it but the
 * writing, and never blocks, so markers are timed and signals passed on whatever a reader does. If
 * stdout and stderr lead to the same place they share one tap, which keeps their order exactly.
 */
#include "cli/relay.h"

#include "base/duration.h"
#include "cli/keeper.h"
#include "cli/message.h"
#include "cli/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long to read what is already written, when the child has exited or stopped. */
#define CATCH_UP_NS (50 * NS_PER_MS)
/* How long the processes that a child leaves behind, such as a tee, get to finish. */
#define STRAGGLER_NS (250 * NS_PER_MS)
/* How long a message of ours waits for the child to finish its line. */
#define MESSAGE_WAIT_NS NS_PER_S
#define STALLED_READER_NS NS_PER_S

enum {
    STREAMS = STEP_STREAM_COUNT,
    READ_BYTES = 256 << 10,
    LARGEST_PIPE_BYTES = 1 << 20,
    SHORT_TICK_MS = 10,
};

struct relay {
    struct job *job;
    struct tally *tally;
    struct helper keeper;
    int wake_fd;
    bool shared_tap;
    struct tap taps[STREAMS];
    struct outlet outlets[STREAMS];
    bool in_use[STREAMS];
    bool failed[STREAMS];
    bool caught_up[STREAMS]; /* The last read found nothing. */
    uint64_t read_bytes[STREAMS];
    uint64_t read_limit[STREAMS];
    int64_t message_since_ns;
};

static const char *const stream_names[] = {"stdout", "stderr"};

static bool same_place(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool open_taps(struct relay *relay, bool force_pty, int outputs[STREAMS])
{
    relay->shared_tap = same_place(STDOUT_FILENO, STDERR_FILENO);
    for (int i = 0; i < STREAMS; i++) {
        int fd = STDOUT_FILENO + i;
        bool was_closed = fcntl(fd, F_GETFL) & O_PATH;
        relay->in_use[i] = !was_closed && !(relay->shared_tap && i == STEP_STDERR);
        relay->taps[i] = (struct tap){fd, -1, -1};
        relay->read_limit[i] = UINT64_MAX;
        if (relay->in_use[i] && !tap_open(&relay->taps[i], fd, force_pty))
            return false;
        outputs[i] = relay->taps[relay->shared_tap ? STEP_STDOUT : i].child_fd;
    }
    return keeper_start(&relay->keeper, relay->taps);
}

static bool open_outlets(struct relay *relay)
{
    relay->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    for (int i = 0; i < STREAMS; i++) {
        if (!relay->in_use[i])
            continue;
        close(relay->taps[i].child_fd);
        if (relay->wake_fd < 0 ||
            !outlet_open(&relay->outlets[i], relay->taps[i].destination, relay->wake_fd))
            return false;
    }
    return true;
}

static void annotate(void *context, const struct tally_mark *mark, const char *suffix)
{
    struct relay *relay = context;
    outlet_insert(&relay->outlets[mark->stream], mark->line_end_offset, suffix);
}

static bool is_reading(const struct relay *relay, int i)
{
    return relay->taps[i].read_fd >= 0 && relay->read_bytes[i] < relay->read_limit[i];
}

static bool read_stream(struct relay *relay, int i)
{
    struct outlet *outlet = &relay->outlets[i];
    size_t room = outlet_room(outlet);
    if (!is_reading(relay, i) || room == 0)
        return false;
    char *bytes = outlet->queue + outlet->queued_bytes;
    tap_mirror(&relay->taps[i]);
    size_t count = tap_read(&relay->taps[i], bytes, room < READ_BYTES ? room : READ_BYTES);
    relay->caught_up[i] = count == 0;
    if (count == 0)
        return false;
    outlet->queued_bytes += count;
    relay->read_bytes[i] += count;
    tally_feed(relay->tally, i, bytes, count);
    return true;
}

static void handle_write_error(struct relay *relay, int i)
{
    int error = atomic_exchange(&relay->outlets[i].error, 0);
    const struct child *child = &relay->job->child;
    if ((error == EPIPE || error == ECONNRESET) && relay->taps[i].read_fd >= 0) {
        keeper_close_tap(&relay->keeper, i);
        tap_close(&relay->taps[i]);
        /* A closed pseudo-terminal raises no signal, and many programs ignore its errors. */
        if (relay->taps[i].is_pty && !child->exited)
            kill(child->pid, SIGPIPE);
    } else if (error != 0 && error != EPIPE && !relay->failed[i]) {
        relay->failed[i] = true;
        message_add(&relay->job->messages,
                    "warning: some of the command's output is lost: cannot write to %s: %s",
                    stream_names[i], strerror(error));
    }
}

static struct outlet *stderr_outlet(struct relay *relay)
{
    int i = relay->shared_tap ? STEP_STDOUT : STEP_STDERR;
    return relay->in_use[i] ? &relay->outlets[i] : NULL;
}

/* Ours go through the queue too, so that they land between the child's lines. */
static void queue_messages(struct relay *relay)
{
    struct text *messages = &relay->job->messages;
    struct outlet *outlet = stderr_outlet(relay);
    int64_t now_ns = joules_now_ns();
    job_collect_warnings(relay->job);
    if (messages->length == 0 || !outlet) {
        relay->message_since_ns = 0;
        return;
    }
    if (relay->message_since_ns == 0)
        relay->message_since_ns = now_ns;
    if (outlet->mid_line && now_ns - relay->message_since_ns < MESSAGE_WAIT_NS)
        return;
    if (!outlet_is_busy(outlet) && outlet_interject(outlet, messages->bytes))
        text_clear(messages);
}

static void send_stream(struct relay *relay, int i)
{
    struct outlet *outlet = &relay->outlets[i];
    /* A read can end between a line's "\r" and "\n", and then the figure's place has gone by. */
    while (outlet_has_sent(outlet, tally_first_hold(relay->tally, i)))
        tally_drop_first_hold(relay->tally, i);
    outlet_send(outlet, tally_first_hold(relay->tally, i));
    /* With the queue full, waiting for a figure would make the child wait for a sensor. */
    while (outlet_room(outlet) == 0 && !outlet_is_busy(outlet)) {
        tally_drop_first_hold(relay->tally, i);
        outlet_send(outlet, tally_first_hold(relay->tally, i));
    }
    if (outlet_room(outlet) == 0)
        tally_note_backlog(relay->tally);
}

/* Moves what can be moved now. Returns the milliseconds until time alone calls for another turn. */
static int pump(struct relay *relay)
{
    eventfd_t wakes;
    eventfd_read(relay->wake_fd, &wakes);
    for (int i = 0; i < STREAMS; i++)
        if (relay->in_use[i]) {
            handle_write_error(relay, i);
            read_stream(relay, i);
        }
    int timeout_ms = tally_update(relay->tally);
    queue_messages(relay);
    for (int i = 0; i < STREAMS; i++)
        if (relay->in_use[i])
            send_stream(relay, i);
    return timeout_ms;
}

static void wait_for_work(struct relay *relay, int timeout_ms)
{
    int fds[1 + STREAMS] = {relay->wake_fd};
    for (int i = 0; i < STREAMS; i++) {
        bool wanted = is_reading(relay, i) && outlet_room(&relay->outlets[i]) > 0;
        fds[1 + i] = wanted ? relay->taps[i].read_fd : -1;
    }
    job_wait(relay->job, fds, 1 + STREAMS, timeout_ms);
}

static bool all_read(const struct relay *relay)
{
    for (int i = 0; i < STREAMS; i++)
        if (is_reading(relay, i) && !relay->caught_up[i])
            return false;
    return true;
}

static bool all_written(const struct relay *relay)
{
    return outlet_is_empty(&relay->outlets[STEP_STDOUT]) &&
           outlet_is_empty(&relay->outlets[STEP_STDERR]);
}

static void catch_up(struct relay *relay)
{
    int64_t deadline_ns = joules_now_ns() + CATCH_UP_NS;
    memset(relay->caught_up, 0, sizeof relay->caught_up);
    for (pump(relay); !all_read(relay) && joules_now_ns() < deadline_ns; pump(relay))
        wait_for_work(relay, 0);
}

/* What the child wrote before it stopped belongs above the shell's prompt. */
static void flush_before_suspending(struct relay *relay)
{
    catch_up(relay);
    int64_t deadline_ns = joules_now_ns() + STRAGGLER_NS;
    for (pump(relay); !all_written(relay) && joules_now_ns() < deadline_ns; pump(relay))
        wait_for_work(relay, SHORT_TICK_MS);
}

static bool reader_has_stalled(const struct relay *relay)
{
    for (int i = 0; i < STREAMS; i++) {
        const struct outlet *outlet = &relay->outlets[i];
        if (outlet_is_busy(outlet) &&
            joules_now_ns() - atomic_load(&outlet->progress_ns) > STALLED_READER_NS)
            return true;
    }
    return false;
}

/* Delivers all that the child wrote, without waiting for whoever else still holds a tap. */
static void drain(struct relay *relay, int64_t exit_ns)
{
    for (;;) {
        pump(relay);
        bool overdue = joules_now_ns() - exit_ns > STRAGGLER_NS;
        for (int i = 0; overdue && i < STREAMS; i++)
            if (relay->caught_up[i])
                relay->read_limit[i] = 0;
            else if (relay->read_limit[i] == UINT64_MAX)
                relay->read_limit[i] = relay->read_bytes[i] + LARGEST_PIPE_BYTES;

        bool reading = is_reading(relay, STEP_STDOUT) || is_reading(relay, STEP_STDERR);
        if (!reading && all_written(relay))
            break;
        if (job_must_end(relay->job) && reader_has_stalled(relay))
            break;
        wait_for_work(relay, SHORT_TICK_MS);
    }
    for (int i = 0; i < STREAMS; i++)
        handle_write_error(relay, i);
}

static bool is_pipe_or_socket(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/* A pipe's reader waits for its end, so only terminals and files stay open for stragglers. */
static void hand_over(struct relay *relay)
{
    bool needed = false, discarding = false;
    for (int i = 0; i < STREAMS; i++) {
        if (relay->taps[i].read_fd < 0)
            continue;
        needed = true;
        if (is_pipe_or_socket(relay->taps[i].destination)) {
            keeper_discard_tap(&relay->keeper, i);
            discarding = true;
        }
    }
    if (!needed)
        helper_stop(&relay->keeper);
    if (discarding && !job_must_end(relay->job))
        message_add(&relay->job->messages,
                    "warning: the command left a process running, and its further output is "
                    "discarded. To keep it, wait for that process or redirect it to a file.");
}

bool relay_run(struct job *job, struct tally *tally, bool force_pty)
{
    /* The outlets' threads outlive this call. */
    static struct relay state;
    struct relay *relay = &state;
    relay->job = job;
    relay->tally = tally;

    int outputs[STREAMS];
    if (!open_taps(relay, force_pty, outputs)) {
        say("cannot intercept the command's output: %s. --follow FILE needs no interception.",
            strerror(errno));
        return false;
    }
    bool opened = job_open(job, outputs);
    if (!opened || !open_outlets(relay)) {
        if (opened)
            say("%s", joules_strerror(JOULES_ENOMEM));
        helper_stop(&relay->keeper);
        return false;
    }

    bool quiet = job->arguments->quiet;
    const char *fix = relay->taps[STEP_STDOUT].is_pty ? "make it flush after each line"
                                                      : "add --pty, or flush after each line";
    tally_start(tally, job->meter,
                (struct tally_output){quiet ? NULL : annotate, relay, .holds_lines = true,
                                      .burst_fix = fix, .messages = quiet ? NULL : &job->messages});
    job_start(job);
    while (!job->child.exited) {
        wait_for_work(relay, pump(relay));
        if (job_should_suspend(job)) {
            flush_before_suspending(relay);
            job_suspend(job);
        }
    }

    int64_t exit_ns = joules_now_ns();
    catch_up(relay);
    tally_finish(tally);
    job_stop(job);
    drain(relay, exit_ns);
    hand_over(relay);
    job->mid_line = stderr_outlet(relay) && stderr_outlet(relay)->mid_line;
    return true;
}
