/*
 * Each of the child's streams is read from a pipe, scanned for steps, and put in a queue that a
 * thread writes out. This thread never blocks, so markers are timed and signals passed on whatever
 * a reader does. If stdout and stderr lead to the same place they share one pipe, which keeps their
 * order exactly.
 */
#include "process/passthrough.h"

#include "base/duration.h"
#include "process/output_guard.h"
#include "process/system.h"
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
#define DRAIN_POLL_NS (10 * NS_PER_MS)

enum {
    STREAMS = STEP_STREAM_COUNT,
    READ_BYTES = 256 << 10,
    LARGEST_PIPE_BYTES = 1 << 20,
    LARGEST_PTY_BYTES = 128 << 10
};

/* A stream that is not in use has a closed pipe and an empty queue. */
struct child_stream {
    struct output_pipe *pipe;
    struct output_queue *queue;
    bool in_use;
    bool failed;
    bool caught_up;  /* The last read found nothing. */
    bool is_watched; /* New output would end our wait. */
    uint64_t read_bytes, read_limit;
    int64_t written_after_ns; /* Nothing that is still unread can be older. */
    /* All that was unread at `passed_ns` has been read once `read_bytes` reaches `passed_bytes`. */
    int64_t passed_ns;
    uint64_t passed_bytes;
};

struct passthrough {
    struct job *job;
    struct step_accounting *accounting;
    struct helper_process guard;
    struct wakeup_fd written;
    struct output_pipe pipes[STREAMS];
    struct child_stream streams[STREAMS];
    struct child_stream *errors; /* The one that carries the child's stderr. */
    bool messages_go_apart;      /* That one does not lead to our stderr. */
    int64_t message_since_ns;
    int64_t exit_ns;
    int64_t turn_ns, awake_ns; /* The clock, and main_thread_awake_ns(), as the last turn began. */
};

static bool same_place(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool open_pipes(struct passthrough *pass, enum passthrough_mode mode)
{
    bool together = same_place(STDOUT_FILENO, STDERR_FILENO);
    bool shared = together || mode == PASS_MERGED;
    pass->errors = &pass->streams[shared ? STEP_STDOUT : STEP_STDERR];
    pass->messages_go_apart = shared && !together;
    struct output_queue *queues = output_queues_map(STREAMS);
    for (int i = 0; queues && i < STREAMS; i++) {
        int fd = STDOUT_FILENO + i;
        /* main() fills a closed stream with a placeholder, which alone has this flag. */
        bool was_closed = fcntl(fd, F_GETFD) & FD_CLOEXEC;
        bool in_use = !was_closed && !(shared && i == STEP_STDERR);
        pass->pipes[i] = (struct output_pipe){fd, -1, -1};
        pass->streams[i] =
            (struct child_stream){&pass->pipes[i], &queues[i], in_use, .read_limit = UINT64_MAX};
        if (in_use && !output_pipe_open(&pass->pipes[i], fd, mode == PASS_THROUGH_PTY))
            return false;
    }
    return queues && output_guard_start(&pass->guard, pass->pipes, queues);
}

static bool open_queues(struct passthrough *pass)
{
    bool opened = wakeup_fd_open(&pass->written);
    for (int i = 0; opened && i < STREAMS; i++)
        if (pass->streams[i].in_use) {
            close(pass->pipes[i].child_fd);
            opened = output_queue_open(pass->streams[i].queue, STDOUT_FILENO + i, &pass->written);
        }
    if (!opened)
        say("%s", joules_strerror(JOULES_ENOMEM));
    return opened;
}

static void annotate(void *context, const struct step_marker *marker, const char *suffix)
{
    struct passthrough *pass = context;
    output_queue_insert(pass->streams[marker->stream].queue, marker->line_end_offset, suffix);
}

static bool is_reading(const struct child_stream *stream)
{
    return stream->pipe->read_fd >= 0 && stream->read_bytes < stream->read_limit;
}

/* A pseudo-terminal gives 4 KiB at a time, so a short read does not show that it is empty. */
static void note_progress(struct child_stream *stream, size_t count, size_t capacity,
                          int64_t turn_ns)
{
    bool is_pty = stream->pipe->is_pty;
    if (count == 0 || (count < capacity && !is_pty))
        stream->written_after_ns = turn_ns;
    if (stream->read_bytes >= stream->passed_bytes) {
        stream->written_after_ns = max_ns(stream->written_after_ns, stream->passed_ns);
        stream->passed_ns = turn_ns;
        stream->passed_bytes =
            stream->read_bytes + (is_pty ? LARGEST_PTY_BYTES : LARGEST_PIPE_BYTES);
    }
}

static void read_stream(struct passthrough *pass, int i)
{
    struct child_stream *stream = &pass->streams[i];
    size_t room = output_queue_room(stream->queue);
    if (!is_reading(stream) || room == 0)
        return;
    char *bytes = stream->queue->filling + stream->queue->queued_bytes;
    output_pipe_mirror(stream->pipe);
    size_t capacity = room < READ_BYTES ? room : READ_BYTES;
    size_t count = output_pipe_read(stream->pipe, bytes, capacity);
    stream->caught_up = count == 0;
    stream->queue->queued_bytes += count;
    stream->read_bytes += count;
    if (count > 0)
        accounting_feed(pass->accounting, i, bytes, count, stream->written_after_ns);
    note_progress(stream, count, capacity, pass->turn_ns);
}

/* Unless we were stopped, output would have woken us, so it did not wait while we slept. */
static void begin_turn(struct passthrough *pass, bool was_stopped)
{
    int64_t now_ns = joules_now_ns(), awake_ns = main_thread_awake_ns();
    int64_t asleep_ns = max_ns(0, now_ns - pass->turn_ns - (awake_ns - pass->awake_ns));
    for (int i = 0; i < STREAMS; i++)
        if (pass->streams[i].is_watched && !was_stopped)
            pass->streams[i].written_after_ns += asleep_ns;
    pass->turn_ns = now_ns;
    pass->awake_ns = awake_ns;
}

static void handle_write_error(struct passthrough *pass, int i)
{
    struct child_stream *stream = &pass->streams[i];
    int error = atomic_exchange(&stream->queue->error, 0);
    if ((error == EPIPE || error == ECONNRESET) && stream->pipe->read_fd >= 0) {
        output_guard_close_pipe(&pass->guard, i);
        output_pipe_close(stream->pipe);
        /* A closed pseudo-terminal raises no signal, and many programs ignore its errors. */
        if (stream->pipe->is_pty)
            child_signal(job_child(pass->job), SIGPIPE);
    } else if (error != 0 && error != EPIPE && !stream->failed) {
        stream->failed = true;
        message_add(job_messages(pass->job),
                    "warning: some of the command's output is lost: cannot write to %s: %s",
                    i == STEP_STDOUT ? "stdout" : "stderr", strerror(error));
    }
}

/* Our messages go through the queue too, so that they land between the child's lines. */
static void queue_messages(struct passthrough *pass)
{
    struct text *messages = job_messages(pass->job);
    struct output_queue *queue = pass->errors->queue;
    if (pass->messages_go_apart)
        job_print_messages(pass->job);
    if (pass->messages_go_apart || messages->length == 0 || !pass->errors->in_use) {
        pass->message_since_ns = 0;
        return;
    }
    int64_t now_ns = joules_now_ns();
    if (pass->message_since_ns == 0)
        pass->message_since_ns = now_ns;
    if (queue->mid_line && now_ns - pass->message_since_ns < MESSAGE_WAIT_NS)
        return;
    if (!output_queue_is_busy(queue) && output_queue_interject(queue, messages->bytes))
        text_clear(messages);
}

static void send_stream(struct step_accounting *accounting, struct output_queue *queue, int i)
{
    /* A read can end between a line's "\r" and "\n", and then the figure's place has gone by. */
    while (output_queue_has_sent(queue, accounting_first_hold(accounting, i)))
        accounting_drop_first_hold(accounting, i);
    output_queue_send(queue, accounting_first_hold(accounting, i));
    /* With the queue full, waiting for a figure would make the child wait for a sensor. */
    while (output_queue_room(queue) == 0 && !output_queue_is_busy(queue)) {
        accounting_drop_first_hold(accounting, i);
        output_queue_send(queue, accounting_first_hold(accounting, i));
    }
    if (output_queue_room(queue) == 0)
        accounting_note_backlog(accounting);
}

/* Moves what can be moved now, and says what to wait for. */
static void pump(void *context, struct job_turn *turn)
{
    struct passthrough *pass = context;
    wakeup_fd_clear(&pass->written);
    begin_turn(pass, turn->continued);
    for (int i = 0; i < STREAMS; i++) {
        handle_write_error(pass, i);
        read_stream(pass, i);
    }
    turn->next_ns = accounting_update(pass->accounting);
    queue_messages(pass);
    turn->holds_messages = true;
    turn->fds[STREAMS] = pass->written.fd;
    for (int i = 0; i < STREAMS; i++) {
        struct child_stream *stream = &pass->streams[i];
        if (stream->in_use)
            send_stream(pass->accounting, stream->queue, i);
        stream->is_watched = is_reading(stream) && output_queue_room(stream->queue) > 0;
        turn->fds[i] = stream->is_watched ? stream->pipe->read_fd : -1;
    }
}

static bool is_caught_up(const struct child_stream *stream)
{
    return stream->caught_up || !is_reading(stream);
}

static bool is_written(const struct child_stream *stream)
{
    return output_queue_is_empty(stream->queue);
}

/* Pumps until both streams are `done`, or the time is up. */
static void pump_until(struct passthrough *pass, bool (*done)(const struct child_stream *),
                       int64_t limit_ns, int64_t poll_ns)
{
    int64_t deadline_ns = joules_now_ns() + limit_ns;
    pass->streams[STEP_STDOUT].caught_up = pass->streams[STEP_STDERR].caught_up = false;
    for (struct job_turn turn = {0};; job_wait(pass->job, turn.fds, joules_now_ns() + poll_ns)) {
        pump(pass, &turn);
        if ((done(&pass->streams[STEP_STDOUT]) && done(&pass->streams[STEP_STDERR])) ||
            joules_now_ns() >= deadline_ns)
            return;
    }
}

/* What the child wrote before it stopped belongs above the shell's prompt. */
static void flush(void *context)
{
    pump_until(context, is_caught_up, CATCH_UP_NS, 0);
    pump_until(context, is_written, STRAGGLER_NS, DRAIN_POLL_NS);
}

/* Delivers all that the child wrote, without waiting for whoever else still holds a pipe. */
static void drain(void *context, struct job_turn *turn)
{
    struct passthrough *pass = context;
    pump(pass, turn);
    int64_t now_ns = joules_now_ns();
    bool overdue = now_ns - pass->exit_ns > STRAGGLER_NS, unfinished = false, stalled = false;
    for (int i = 0; i < STREAMS; i++) {
        struct child_stream *stream = &pass->streams[i];
        if (overdue && stream->caught_up)
            stream->read_limit = 0;
        else if (overdue && stream->read_limit == UINT64_MAX)
            stream->read_limit = stream->read_bytes + LARGEST_PIPE_BYTES;
        unfinished |= is_reading(stream) || !is_written(stream);
        stalled |= output_queue_is_busy(stream->queue) &&
                   now_ns - atomic_load(&stream->queue->progress_ns) > STALLED_READER_NS;
    }
    turn->goes_on = unfinished && !(stalled && job_must_end(pass->job));
    turn->next_ns = now_ns + DRAIN_POLL_NS;
}

/* The guard stays to carry the output of any process that the child left running. */
static void finish(struct passthrough *pass, struct job_ending *ending)
{
    bool guard_is_needed = false;
    for (int i = 0; i < STREAMS; i++) {
        const struct child_stream *stream = &pass->streams[i];
        handle_write_error(pass, i);
        /* The child's writes succeeded only because they came to us. */
        ending->failed |= stream->failed && stream->read_bytes > 0;
        if (stream->pipe->read_fd >= 0)
            guard_is_needed = true;
        else
            output_guard_close_pipe(&pass->guard, i);
    }
    if (!guard_is_needed)
        helper_process_stop(&pass->guard);
    ending->mid_line = pass->errors->queue->mid_line;
}

bool passthrough_run(struct job *job, struct step_accounting *accounting,
                     enum passthrough_mode mode, struct job_ending *ending)
{
    /* The queues' threads outlive this call. */
    static struct passthrough pass;
    pass = (struct passthrough){job, accounting};
    if (!open_pipes(&pass, mode)) {
        say("cannot intercept the command's output: %s. --follow FILE needs no interception.",
            strerror(errno));
        return false;
    }
    const struct output_pipe *out = &pass.pipes[STEP_STDOUT];
    if (!job_open(job, (const int[]){-1, out->child_fd, pass.errors->pipe->child_fd}) ||
        !open_queues(&pass)) {
        helper_process_stop(&pass.guard);
        return false;
    }

    const char *fix = out->is_pty || mode == PASS_MERGED ? "make it flush after each line"
                                                         : "add --pty, or flush after each line";
    job_start_accounting(
        job, accounting,
        (struct step_display){annotate, &pass, .holds_lines = true, .burst_fix = fix});
    job_run(job, &(struct job_hooks){pump, flush}, &pass);

    pass.exit_ns = joules_now_ns();
    pump_until(&pass, is_caught_up, CATCH_UP_NS, 0);
    accounting_finish(accounting);
    job_stop(job);
    job_run(job, &(struct job_hooks){drain}, &pass);
    finish(&pass, ending);
    return true;
}
