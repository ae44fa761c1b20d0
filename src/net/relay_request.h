/* A request in zeusd's protocol: checked whole by relay_parse(), carried out by relay_answer(). */
#ifndef JOULES_NET_RELAY_REQUEST_H
#define JOULES_NET_RELAY_REQUEST_H

#include "net/relay.h"
#include "net/relay_devices.h"

/* In order: those that are answered at once, the slow one of the CPUs, the GPUs', the controls. */
enum action {
    DISCOVER,
    TIME,
    CPU_ENERGY,
    CPU_HAS_DRAM,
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
    bool by_path;   /* zeusd 0.2's form: one device, named in the path. */
    uint64_t units; /* A bit for each place in the list of CPUs or of GPUs. */
    unsigned given;
    uint32_t values[ARGUMENT_COUNT]; /* 0 or 1 for a switch. */
    long uid;
};

/* False, with the refusal in `reply`. */
bool relay_parse(const struct devices *devices, const struct http_request *request,
                 struct order *order, struct http_reply *reply);

/* Waits for the driver in the GPUs' actions, and for a second reading in CPU_POWER. */
void relay_answer(struct devices *devices, const struct relay_settings *settings,
                  const struct order *order, struct http_reply *reply);

/* Makes the reply {"error": ...}, and returns false. */
__attribute__((format(printf, 3, 4))) bool relay_refuse(struct http_reply *reply, int status,
                                                        const char *format, ...);

/*
 * Adds a JSON object's members to `query` as "KEY=VALUE&...". Returns the status with which to
 * refuse it, and *why; or 0.
 */
int body_to_query(const char *body, size_t length, struct text *query, const char **why);

#endif
