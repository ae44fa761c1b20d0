/*
 * Calls one device's sources when they are due, and hands on what they said. It interprets nothing,
 * and knows no threads: whoever calls reader_poll() at the times that it asks for drives it.
 */
#ifndef JOULES_ACQUIRE_READER_H
#define JOULES_ACQUIRE_READER_H

#include "acquire/run.h"
#include "sensor/sensor.h"

/* Takes readings in order, and answers with what it now wants of each source. */
typedef void take_readings(void *context, const struct reading *readings, size_t count,
                           struct request requests[SOURCE_COUNT]);

struct reader {
    const struct port *port;
    const struct run *run;
    take_readings *take;
    void *context;
    struct request requests[SOURCE_COUNT];
    atomic_bool aside;
    _Atomic int64_t called_ns; /* When the latest call began. */

    /* The rest starts zeroed, and is the reader's own. */
    struct calls {
        int64_t last_ns;
        int64_t good_ns; /* The last that worked. */
        uint64_t value;
        uint64_t count;
    } calls[SOURCE_COUNT];
    int64_t entry_stamp_ns; /* The newest that the buffer has given. */
    int64_t entry_seen_ns;
    int64_t wall_offset_ns;
    int64_t asleep_told_ns;
    unsigned pace;
    bool start_told, stop_told;
};

/* Makes the calls that are due. Returns when it next wants to be called, or NEVER. */
int64_t reader_poll(struct reader *reader);

#endif
