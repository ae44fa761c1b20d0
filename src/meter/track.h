/*
 * A track joins one channel's reader to its analysis, and lets other threads see the result. It
 * knows no threads itself: whoever calls track_poll() at the times that it asks for drives it.
 */
#ifndef JOULES_METER_TRACK_H
#define JOULES_METER_TRACK_H

#include "acquire/reader.h"
#include "acquire/reading_text.h"
#include "analysis/analysis.h"

struct track {
    const struct port *port;
    struct run *run;
    char label[112]; /* For messages. */

    /* Copies of the analysis's status, for those who do not take the lock. */
    _Atomic enum analysis_state state;
    _Atomic enum source source;
    _Atomic int64_t horizon_ns; /* Where the settled curve ends. */
    _Atomic int64_t reached_ns; /* Where its draft does. */
    atomic_bool estimate;

    _Atomic int64_t busy_since_ns; /* 0 unless a poll is under way. */
    atomic_bool fault_told;

    /* Never held across a sensor call. */
    pthread_mutex_t lock;
    struct analysis *analysis;
    struct curve memory; /* No points unless the channel has memory power. */
    struct text log;     /* The readings that the record has yet to take. */
    struct reading_context log_context;

    /* These belong to whoever polls. */
    struct reader reader;
    int64_t memory_due_ns;
};

bool track_init(struct track *track, const struct port *port, struct run *run, int64_t origin_ns);
void track_free(struct track *track);

/* Does what is due, and returns when it next wants to be called; NEVER when it is done. */
int64_t track_poll(struct track *track);

/* Takes a reading that its own reader did not make. After a READING_END its figures are final. */
void track_take(struct track *track, const struct reading *reading);

/* Swaps the log for `spare`, which is emptied first. */
void track_swap_log(struct track *track, struct text *spare);

/* A sensor call has not returned for so long that nobody should wait for it. */
bool track_stalled(struct track *track, int64_t now_ns);

/* No more will be learnt about the time up to `time_ns`. */
bool track_passed(struct track *track, int64_t time_ns, int64_t now_ns);

void track_warn_stalled(struct track *track);

#endif
