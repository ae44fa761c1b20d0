/* Lets a thread wake another that is in poll(). `fd` stays readable until it is cleared. */
#ifndef JOULES_PROCESS_WAKEUP_FD_H
#define JOULES_PROCESS_WAKEUP_FD_H

#include <stdbool.h>

struct wakeup_fd {
    int fd;
    int write_fd;
};

/* Returns false with errno set. */
bool wakeup_fd_open(struct wakeup_fd *wakeup);
void wakeup_fd_signal(const struct wakeup_fd *wakeup);
void wakeup_fd_clear(const struct wakeup_fd *wakeup);

#endif
