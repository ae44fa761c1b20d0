/*
 * A device's state other than power. Its queries can take milliseconds or hang, so they are made
 * apart from the track's. Like a track, a watch knows no threads: its owner calls watch_poll().
 */
#ifndef JOULES_METER_TELEMETRY_H
#define JOULES_METER_TELEMETRY_H

#include "meter/track.h"

struct watch_settings {
    unsigned groups;    /* What each round reads; 0 for no rounds. */
    bool checks;        /* Also look for throttling and other jobs now and then. */
    bool throttle_only; /* But not for other jobs. */
    bool from_within;   /* This process may have been computing before the meter opened. */
    pid_t job_pid;      /* The job that was already running, if it is not this process; or 0. */
};

struct snapshot;

struct watch {
    const struct port *port; /* NULL if there is nothing to watch. */
    const struct run *run;
    struct watch_settings settings;
    int64_t period_ns;
    int64_t last_round_ns;    /* Later rounds would not be stored. */
    _Atomic int64_t round_ns; /* The next to be finished. */
    int64_t check_ns;
    bool has_listed;
    int own_pid; /* The latest process that proved to be ours. */

    pthread_mutex_t lock; /* For the rest. */
    struct snapshot *newest;
    joules_interference interference;
};

void watch_init(struct watch *watch, const struct track *track, struct watch_settings settings,
                int64_t interval_ns, int64_t last_ns);
void watch_free(struct watch *watch);

/* When there is next something to do; NEVER once the run is over. */
int64_t watch_due_ns(const struct watch *watch);
void watch_poll(struct watch *watch);

/* Takes a round that it did not make, which holds for `period_ns` from its own time. */
void watch_take(struct watch *watch, const joules_telemetry *telemetry, int64_t period_ns);

/* Whether a round at or before `time_ns` is under way, and worth waiting for. */
bool watch_is_behind(const struct watch *watch, int64_t time_ns, int64_t now_ns);

/* A copy of the round that holds for `time_ns`, to free(). 0, JOULES_ENODATA or JOULES_ENOMEM. */
int watch_read(struct watch *watch, int64_t time_ns, joules_telemetry **telemetry);

/* 0, or JOULES_ENODATA if the device is not being checked. */
int watch_interference(struct watch *watch, joules_interference *seen);

#endif
