/* The relay: a machine's devices, served in zeusd's protocol. */
#ifndef JOULES_NET_RELAY_H
#define JOULES_NET_RELAY_H

#include "joules.h"
#include "net/http.h"
#include "net/relay_settings.h"

struct relay_offer {
    size_t cpu_count, gpu_count;
};

/* Serves a listening socket until the process ends. False if out of memory or threads. */
bool relay_start(int fd, joules_machine *machine, const struct relay_settings *settings,
                 struct relay_offer *offer);

#endif
