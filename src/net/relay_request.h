/* A request in zeusd's protocol: checked whole by relay_parse(), carried out by relay_answer(). */
#ifndef JOULES_NET_RELAY_REQUEST_H
#define JOULES_NET_RELAY_REQUEST_H

#include "net/http.h"
#include "net/relay_devices.h"
#include "net/relay_settings.h"

/* The order matters: quick answers, then CPU_POWER, which waits, then GPU readings, then controls.
 */
enum action {
    DISCOVER,
    TIME,
    CPU_ENERGY,
    CPU_POWER,
    GPU_POWER,
    GPU_ENERGY,
    GPU_LIMIT,
    GPU_LIMIT_RANGE,
    GPU_PERSISTENCE,
    GPU_SET,
    GPU_RESET,
};

enum argument {
    CPU_IDS,
    GPU_IDS,
    WANTS_CPU,
    WANTS_DRAM,
    BLOCK,
    ENABLED,
    LIMIT_MW,
    MIN_MHZ,
    MAX_MHZ,
    ARGUMENT_COUNT
};

struct route {
    const char *path;
    enum action action;
    bool post;
    unsigned arguments; /* A bit for each. All are required, but for the list of a GET. */
    unsigned controls;  /* A bit for each joules_control that it changes. */
};

struct order {
    const struct route *route;
    uint64_t chosen;                 /* A bit for each place in the list of CPUs or of GPUs. */
    unsigned given;                  /* A bit for each argument. */
    uint32_t values[ARGUMENT_COUNT]; /* 0 or 1 for a switch. */
    long uid;
};

/* False, with the refusal in `reply`. */
bool relay_parse(const struct relay_devices *devices, const struct http_request *request,
                 struct order *order, struct http_reply *reply);

/* Waits for the driver in the GPUs' actions, and for a second reading in CPU_POWER. */
void relay_answer(struct relay_devices *devices, const struct relay_settings *settings,
                  const struct order *order, struct http_reply *reply);

/* Makes the reply {"error": ...}, and returns false. */
__attribute__((format(printf, 3, 4))) bool relay_refuse(struct http_reply *reply, int status,
                                                        const char *format, ...);

#endif
