#include "process/wakeup_fd.h"

#include "process/system.h"

#include <fcntl.h>
#include <unistd.h>

bool wakeup_fd_open(struct wakeup_fd *wakeup)
{
    int ends[2];
    if (!socket_pair(ends))
        return false;
    *wakeup = (struct wakeup_fd){ends[0], ends[1]};
    return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0;
}

void wakeup_fd_signal(const struct wakeup_fd *wakeup)
{
    (void)!write(wakeup->write_fd, "", 1);
}

void wakeup_fd_clear(const struct wakeup_fd *wakeup)
{
    char pending[64];
    (void)!read(wakeup->fd, pending, sizeof pending);
}
