#include "process/output_guard.h"

#include "render/message.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

struct charge {
    struct tap *taps;
    const struct outlet *outlets;
};

static void let_go(struct tap *tap)
{
    close(tap->destination);
    tap->destination = -1;
}

static void copy_some(struct tap *tap)
{
    static char bytes[64 << 10];
    tap_mirror(tap);
    size_t count = tap_read(tap, bytes, sizeof bytes);
    if (count > 0 && !write_all(tap->destination, bytes, count) && errno == EPIPE)
        tap_close(tap);
}

static void serve(int socket, void *context)
{
    const struct charge *charge = context;
    struct tap *taps = charge->taps;
    close(STDIN_FILENO);
    for (int i = 0; i < KEEPER_TAPS; i++)
        if (taps[i].child_fd >= 0)
            close(taps[i].child_fd);

    int index;
    while (recv(socket, &index, sizeof index, MSG_WAITALL) == sizeof index) {
        tap_close(&taps[index]);
        let_go(&taps[index]);
    }

    for (int i = 0; i < KEEPER_TAPS; i++)
        if (taps[i].read_fd >= 0)
            outlet_salvage(&charge->outlets[i], taps[i].destination);

    while (taps[0].read_fd >= 0 || taps[1].read_fd >= 0) {
        struct pollfd events[KEEPER_TAPS];
        for (int i = 0; i < KEEPER_TAPS; i++) {
            if (taps[i].read_fd < 0 && taps[i].destination >= 0)
                let_go(&taps[i]);
            events[i] = (struct pollfd){taps[i].read_fd, POLLIN};
        }
        poll(events, KEEPER_TAPS, -1);
        for (int i = 0; i < KEEPER_TAPS; i++)
            copy_some(&taps[i]);
    }
}

bool keeper_start(struct helper *keeper, struct tap taps[KEEPER_TAPS],
                  const struct outlet outlets[KEEPER_TAPS])
{
    return helper_start(keeper, "(keeper)", serve, &(struct charge){taps, outlets});
}

void keeper_close_tap(const struct helper *keeper, int index)
{
    send(keeper->socket, &index, sizeof index, MSG_NOSIGNAL);
}
