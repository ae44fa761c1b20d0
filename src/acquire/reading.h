/*
 * The seam between acquiring and analysing. Readings go one way, and are all that the analysis ever
 * learns of a device, so a record that keeps them can be analysed again. Requests go the other.
 */
#ifndef JOULES_ACQUIRE_READING_H
#define JOULES_ACQUIRE_READING_H

#include "base/duration.h"

#define NEVER INT64_MAX

/* Readings are rounded as the record stores them, so that live and stored input are the same. */
#define READING_TICK_NS (100 * NS_PER_US)
#define POWER_UNIT_W 0.001
#define ENTRY_UNIT_W 0.1 /* Real entries move in steps of 0.07 to 0.3 W. */

enum source { SOURCE_BUFFER, SOURCE_INSTANT, SOURCE_COUNTER, SOURCE_AVERAGE, SOURCE_AUTO };
enum { SOURCE_COUNT = SOURCE_AUTO };
extern const char *const source_names[SOURCE_AUTO + 1];

/* The record stores these numbers, and those of the two lists below. */
enum reading_kind {
    /* A call to each source. A drain comes before its entries, and has the newest one's stamp. */
    READING_DRAIN = SOURCE_BUFFER,
    READING_INSTANT = SOURCE_INSTANT,
    READING_COUNTER = SOURCE_COUNTER,
    READING_AVERAGE = SOURCE_AVERAGE,
    READING_ENTRY, /* Of the driver's buffer. It has only a stamp and a value. */
    READING_FAULT, /* A call that failed. The value is its fault times SOURCE_COUNT, plus its
                      source. */
    READING_PACE,  /* The value is the PACE_ bits that hold from now on. */
    READING_START, /* Of the run. The value is the exact time, as for the next. */
    READING_STOP,
    READING_END, /* No reading follows. */
    READING_KINDS
};

enum fault {
    FAULT_UNSUPPORTED,
    FAULT_FAILED,
    FAULT_LOST,
    FAULT_ASLEEP,
    FAULT_CLOCK_STEPPED, /* The wall clock, and so perhaps the buffer's. */
    FAULT_KINDS
};

/* What the meter's users need of a device. */
enum {
    PACE_WINDOWS = 1 << 0, /* Figures for short spans. */
    PACE_PHASES = 1 << 1,  /* The exact time of each update. */
    PACE_HURRY = 1 << 2,   /* Figures as soon as they can be had. */
    PACE_ASIDE = 1 << 3,   /* Little: it can be in no total. */
};

struct reading {
    enum reading_kind kind;
    int64_t time_ns; /* When the call began, on the meter's clock. */
    int64_t took_ns;
    /* When the source's last good call began. It gave the last reading's value. 0 if none. */
    int64_t previous_ns;
    int64_t stamp_ns; /* The driver's, on whatever clock it keeps; or 0. */
    uint64_t value;   /* Power in one of the units above, or a counter's ticks. */
};

static inline int64_t reading_end_ns(const struct reading *reading)
{
    return reading->time_ns + reading->took_ns;
}

/* What the analysis wants to hear of one source. */
struct request {
    int64_t from_ns;   /* No call before this; NEVER for none at all. */
    int64_t step_ns;   /* Between calls. */
    int64_t report_ns; /* Before this, a call that brings nothing new makes no reading. */
    bool uneven;       /* The steps vary, so that no periodic load keeps step with the calls. */
};

#endif
