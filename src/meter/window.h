/* A window is shared by its user and, unless it came too fast to be followed, by the ledger. */
#ifndef JOULES_METER_WINDOW_H
#define JOULES_METER_WINDOW_H

#include "analysis/curve.h"
#include "joules.h"
#include "meter/names.h"

/* Values of `end_ns` that are not times. */
#define WINDOW_OPEN INT64_MAX
#define WINDOW_CANCELLED INT64_MIN

/* Shorter windows are summed when the meter's credit has run out; longer ones may overdraw it. */
#define WINDOW_WORTH_FOLLOWING_NS INT64_C(1000000)
enum { WINDOW_BURST = 32768, WINDOWS_PER_S = 20000, WINDOW_OVERDRAFT = 8192 };

struct metric {
    struct metric *_Atomic next;
    _Atomic double value;
    char name[];
};

struct joules_window {
    joules_meter *meter;
    struct name *name;
    char *own_name; /* Its text, if `name` is the shared one for names past the limit. */
    int64_t start_ns;
    _Atomic int64_t end_ns;
    union {
        int64_t previous_ns; /* When the one before it of the same name ended; or 0. */
        int64_t summed_ns;   /* Instead, if `summed`: the members' durations. */
    };
    int64_t number;
    uint64_t gap; /* 0 unless it is a step. */
    _Atomic double units;
    struct metric *_Atomic metrics;
    atomic_int references;
    bool followed;

    /* Written by the ledger. */
    bool entered; /* Its start is on the timeline. */
    joules_window *next;
    uint64_t summed; /* How many windows it stands for; 0 for an ordinary one. */
    struct mark *_Atomic start_marks;
    joules_result *_Atomic results; /* The total, then each device. */
};

_Static_assert(sizeof(joules_window) <= 120, "glibc takes a lock to recycle larger blocks");

static inline const char *window_name(const joules_window *window)
{
    return window->own_name ? window->own_name : window->name->text;
}

/* Measures the window up to `end_ns`. Returns the total curve's value at its start. */
double window_measure(joules_window *window, int64_t end_ns, joules_result *total,
                      joules_result *devices);

/* Drops one reference, and frees the window with the last. */
void window_unref(joules_window *window);

#endif
