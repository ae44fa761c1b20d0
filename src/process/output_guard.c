#include "process/output_guard.h"

#include "render/message.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

struct guarded_streams {
    struct output_pipe *pipes;
    const struct output_queue *queues;
};

static void close_destination(struct output_pipe *output)
{
    close(output->destination);
    output->destination = -1;
}

static void copy_some(struct output_pipe *output)
{
    static char bytes[64 << 10];
    output_pipe_mirror(output);
    size_t count = output_pipe_read(output, bytes, sizeof bytes);
    if (count > 0 && !write_all(output->destination, bytes, count) && errno == EPIPE)
        output_pipe_close(output);
}

static void serve(int socket, void *context)
{
    const struct guarded_streams *streams = context;
    struct output_pipe *pipes = streams->pipes;
    close(STDIN_FILENO);
    for (int i = 0; i < GUARDED_STREAMS; i++)
        if (pipes[i].child_fd >= 0)
            close(pipes[i].child_fd);

    int index;
    while (recv(socket, &index, sizeof index, MSG_WAITALL) == sizeof index) {
        output_pipe_close(&pipes[index]);
        close_destination(&pipes[index]);
    }

    for (int i = 0; i < GUARDED_STREAMS; i++)
        if (pipes[i].read_fd >= 0)
            output_queue_salvage(&streams->queues[i], pipes[i].destination);

    while (pipes[0].read_fd >= 0 || pipes[1].read_fd >= 0) {
        struct pollfd events[GUARDED_STREAMS];
        for (int i = 0; i < GUARDED_STREAMS; i++) {
            if (pipes[i].read_fd < 0 && pipes[i].destination >= 0)
                close_destination(&pipes[i]);
            events[i] = (struct pollfd){pipes[i].read_fd, POLLIN};
        }
        poll(events, GUARDED_STREAMS, -1);
        for (int i = 0; i < GUARDED_STREAMS; i++)
            copy_some(&pipes[i]);
    }
}

bool output_guard_start(struct helper_process *guard, struct output_pipe pipes[GUARDED_STREAMS],
                        const struct output_queue queues[GUARDED_STREAMS])
{
    return helper_process_start(guard, "(output-guard)", serve,
                                &(struct guarded_streams){pipes, queues});
}

void output_guard_close_pipe(const struct helper_process *guard, int index)
{
    send(guard->socket, &index, sizeof index, MSG_NOSIGNAL);
}
