/*
 * Each stream runs from a tap, past the tally, into an outlet. This thread does all of it but the
 * writing, and never blocks, so markers are timed and signals passed on whatever a reader does. If
 * stdout and stderr lead to the same place they share one tap, which keeps their order exactly.
 */
#include "process/passthrough.h"

#include "base/duration.h"
#include "process/output_guard.h"
#include "process/output_queue.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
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

struct passage {
    struct job *job;
    struct tally *tally;
    struct helper keeper;
    struct bell bell;
    bool shared_tap;
    struct tap taps[STREAMS];
    struct outlet *outlets; /* One for each stream. */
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

static bool open_taps(struct passage *passage, bool force_pty, int outputs[STREAMS])
{
    passage->shared_tap = passage->job->merges_streams || same_place(STDOUT_FILENO, STDERR_FILENO);
    for (int i = 0; i < STREAMS; i++) {
        int fd = STDOUT_FILENO + i;
        bool was_closed = fcntl(fd, F_GETFD) & FD_CLOEXEC; /* Only a stand-in has the flag. */
        passage->in_use[i] = !was_closed && !(passage->shared_tap && i == STEP_STDERR);
        passage->taps[i] = (struct tap){fd, -1, -1};
        passage->read_limit[i] = UINT64_MAX;
        if (passage->in_use[i] && !tap_open(&passage->taps[i], fd, force_pty))
            return false;
        outputs[i] = passage->taps[passage->shared_tap ? STEP_STDOUT : i].child_fd;
    }
    passage->outlets = outlets_map(STREAMS);
    return passage->outlets && keeper_start(&passage->keeper, passage->taps, passage->outlets);
}

static bool open_outlets(struct passage *passage)
{
    bool has_bell = bell_open(&passage->bell);
    for (int i = 0; i < STREAMS; i++) {
        if (!passage->in_use[i])
            continue;
        close(passage->taps[i].child_fd);
        if (!has_bell ||
            !outlet_open(&passage->outlets[i], passage->taps[i].destination, &passage->bell))
            return false;
    }
    return true;
}

static void annotate(void *context, const struct tally_mark *mark, const char *suffix)
{
    struct passage *passage = context;
    outlet_insert(&passage->outlets[mark->stream], mark->line_end_offset, suffix);
}

static bool is_reading(const struct passage *passage, int i)
{
    return passage->taps[i].read_fd >= 0 && passage->read_bytes[i] < passage->read_limit[i];
}

static bool read_stream(struct passage *passage, int i)
{
    struct outlet *outlet = &passage->outlets[i];
    size_t room = outlet_room(outlet);
    if (!is_reading(passage, i) || room == 0)
        return false;
    char *bytes = outlet->queue + outlet->queued_bytes;
    tap_mirror(&passage->taps[i]);
    size_t count = tap_read(&passage->taps[i], bytes, room < READ_BYTES ? room : READ_BYTES);
    passage->caught_up[i] = count == 0;
    if (count == 0)
        return false;
    outlet->queued_bytes += count;
    passage->read_bytes[i] += count;
    tally_feed(passage->tally, i, bytes, count);
    return true;
}

static void handle_write_error(struct passage *passage, int i)
{
    int error = atomic_exchange(&passage->outlets[i].error, 0);
    const struct child *child = &passage->job->child;
    if ((error == EPIPE || error == ECONNRESET) && passage->taps[i].read_fd >= 0) {
        keeper_close_tap(&passage->keeper, i);
        tap_close(&passage->taps[i]);
        /* A closed pseudo-terminal raises no signal, and many programs ignore its errors. */
        if (passage->taps[i].is_pty && !child->exited)
            kill(child->pid, SIGPIPE);
    } else if (error != 0 && error != EPIPE && !passage->failed[i]) {
        passage->failed[i] = true;
        message_add(&passage->job->messages,
                    "warning: some of the command's output is lost: cannot write to %s: %s",
                    stream_names[i], strerror(error));
    }
}

static struct outlet *stderr_outlet(struct passage *passage)
{
    int i = passage->shared_tap ? STEP_STDOUT : STEP_STDERR;
    return passage->in_use[i] ? &passage->outlets[i] : NULL;
}

/* Ours go through the queue too, so that they land between the child's lines. */
static void queue_messages(struct passage *passage)
{
    struct text *messages = &passage->job->messages;
    struct outlet *outlet = stderr_outlet(passage);
    int64_t now_ns = joules_now_ns();
    job_collect_warnings(passage->job);
    if (passage->job->merges_streams && messages->length > 0 &&
        !same_place(STDOUT_FILENO, STDERR_FILENO)) {
        job_print_messages(passage->job);
        return;
    }
    if (messages->length == 0 || !outlet) {
        passage->message_since_ns = 0;
        return;
    }
    if (passage->message_since_ns == 0)
        passage->message_since_ns = now_ns;
    if (outlet->mid_line && now_ns - passage->message_since_ns < MESSAGE_WAIT_NS)
        return;
    if (!outlet_is_busy(outlet) && outlet_interject(outlet, messages->bytes))
        text_clear(messages);
}

static void send_stream(struct passage *passage, int i)
{
    struct outlet *outlet = &passage->outlets[i];
    /* A read can end between a line's "\r" and "\n", and then the figure's place has gone by. */
    while (outlet_has_sent(outlet, tally_first_hold(passage->tally, i)))
        tally_drop_first_hold(passage->tally, i);
    outlet_send(outlet, tally_first_hold(passage->tally, i));
    /* With the queue full, waiting for a figure would make the child wait for a sensor. */
    while (outlet_room(outlet) == 0 && !outlet_is_busy(outlet)) {
        tally_drop_first_hold(passage->tally, i);
        outlet_send(outlet, tally_first_hold(passage->tally, i));
    }
    if (outlet_room(outlet) == 0)
        tally_note_backlog(passage->tally);
}

/* Moves what can be moved now. Returns the milliseconds until time alone calls for another turn. */
static int pump(struct passage *passage)
{
    bell_hush(&passage->bell);
    for (int i = 0; i < STREAMS; i++)
        if (passage->in_use[i]) {
            handle_write_error(passage, i);
            read_stream(passage, i);
        }
    int timeout_ms = tally_update(passage->tally);
    queue_messages(passage);
    for (int i = 0; i < STREAMS; i++)
        if (passage->in_use[i])
            send_stream(passage, i);
    return timeout_ms;
}

static void wait_for_work(struct passage *passage, int timeout_ms)
{
    int fds[1 + STREAMS] = {passage->bell.fd};
    for (int i = 0; i < STREAMS; i++) {
        bool wanted = is_reading(passage, i) && outlet_room(&passage->outlets[i]) > 0;
        fds[1 + i] = wanted ? passage->taps[i].read_fd : -1;
    }
    job_wait(passage->job, fds, 1 + STREAMS, timeout_ms);
}

static bool all_read(const struct passage *passage)
{
    for (int i = 0; i < STREAMS; i++)
        if (is_reading(passage, i) && !passage->caught_up[i])
            return false;
    return true;
}

static bool all_written(const struct passage *passage)
{
    return outlet_is_empty(&passage->outlets[STEP_STDOUT]) &&
           outlet_is_empty(&passage->outlets[STEP_STDERR]);
}

static void catch_up(struct passage *passage)
{
    int64_t deadline_ns = joules_now_ns() + CATCH_UP_NS;
    memset(passage->caught_up, 0, sizeof passage->caught_up);
    for (pump(passage); !all_read(passage) && joules_now_ns() < deadline_ns; pump(passage))
        wait_for_work(passage, 0);
}

/* What the child wrote before it stopped belongs above the shell's prompt. */
static void flush_before_suspending(struct passage *passage)
{
    catch_up(passage);
    int64_t deadline_ns = joules_now_ns() + STRAGGLER_NS;
    for (pump(passage); !all_written(passage) && joules_now_ns() < deadline_ns; pump(passage))
        wait_for_work(passage, SHORT_TICK_MS);
}

static bool reader_has_stalled(const struct passage *passage)
{
    for (int i = 0; i < STREAMS; i++) {
        const struct outlet *outlet = &passage->outlets[i];
        if (outlet_is_busy(outlet) &&
            joules_now_ns() - atomic_load(&outlet->progress_ns) > STALLED_READER_NS)
            return true;
    }
    return false;
}

/* Delivers all that the child wrote, without waiting for whoever else still holds a tap. */
static void drain(struct passage *passage, int64_t exit_ns)
{
    for (;;) {
        pump(passage);
        bool overdue = joules_now_ns() - exit_ns > STRAGGLER_NS;
        for (int i = 0; overdue && i < STREAMS; i++)
            if (passage->caught_up[i])
                passage->read_limit[i] = 0;
            else if (passage->read_limit[i] == UINT64_MAX)
                passage->read_limit[i] = passage->read_bytes[i] + LARGEST_PIPE_BYTES;

        bool reading = is_reading(passage, STEP_STDOUT) || is_reading(passage, STEP_STDERR);
        if (!reading && all_written(passage))
            break;
        if (job_must_end(passage->job) && reader_has_stalled(passage))
            break;
        wait_for_work(passage, SHORT_TICK_MS);
    }
    for (int i = 0; i < STREAMS; i++)
        handle_write_error(passage, i);
}

/* The keeper carries the output of the processes that the child left running. */
static void hand_over(struct passage *passage)
{
    bool needed = false;
    for (int i = 0; i < STREAMS; i++)
        if (passage->taps[i].read_fd >= 0)
            needed = true;
        else
            keeper_close_tap(&passage->keeper, i);
    if (!needed)
        helper_stop(&passage->keeper);
}

bool passthrough_run(struct job *job, struct tally *tally, bool force_pty)
{
    /* The outlets' threads outlive this call. */
    static struct passage state;
    struct passage *passage = &state;
    passage->job = job;
    passage->tally = tally;

    int outputs[STREAMS];
    if (!open_taps(passage, force_pty, outputs)) {
        say("cannot intercept the command's output: %s. --follow FILE needs no interception.",
            strerror(errno));
        return false;
    }
    bool opened = job_open(job, outputs);
    if (!opened || !open_outlets(passage)) {
        if (opened)
            say("%s", joules_strerror(JOULES_ENOMEM));
        helper_stop(&passage->keeper);
        return false;
    }

    bool quiet = job->arguments->quiet;
    bool pty_is_no_fix = passage->taps[STEP_STDOUT].is_pty || job->merges_streams;
    const char *fix =
        pty_is_no_fix ? "make it flush after each line" : "add --pty, or flush after each line";
    tally_start(tally, job->meter,
                (struct tally_output){quiet ? NULL : annotate, passage, .holds_lines = true,
                                      .burst_fix = fix, .messages = quiet ? NULL : &job->messages});
    job_start(job);
    while (!job->child.exited) {
        wait_for_work(passage, pump(passage));
        if (job_should_suspend(job)) {
            flush_before_suspending(passage);
            job_suspend(job);
        }
    }

    int64_t exit_ns = joules_now_ns();
    catch_up(passage);
    tally_finish(tally);
    job_stop(job);
    drain(passage, exit_ns);
    hand_over(passage);
    /* The child's writes succeeded only because they came to us. */
    for (int i = 0; i < STREAMS; i++)
        if (passage->failed[i] && passage->read_bytes[i] > 0 && job->child.status == 0)
            job->child.status = STATUS_FAILED;
    job->mid_line = stderr_outlet(passage) && stderr_outlet(passage)->mid_line;
    return true;
}
