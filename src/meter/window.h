/* A window is shared by its user and, unless it came too fast to be followed, by the ledger. */
#ifndef JOULES_METER_WINDOW_H
#define JOULES_METER_WINDOW_H

#include "analysis/sharpen.h"
#include "meter/measure.h"

/* Values of `end_ns` that are not times. */
#define WINDOW_OPEN INT64_MAX
#define WINDOW_CANCELLED INT64_MIN

/* Shorter windows are summed when the meter's credit has run out; longer ones may overdraw it. */
#define WINDOW_WORTH_FOLLOWING_NS INT64_C(1000000)
/* Windows given this late may be a backlog, and have a larger credit of their own in each tick. */
#define WINDOW_BACKLOG_NS INT64_C(100000000)
enum { LATE_WINDOW_BURST = 1 << 18 };
enum { WINDOW_BURST = 32768, WINDOWS_PER_S = 20000, WINDOW_OVERDRAFT = 8192 };

struct metric {
    struct metric *_Atomic next;
    _Atomic double value;
    char name[];
};

enum {
    STAGE_NEW,
    STAGE_STARTED, /* The attribution has passed its start. */
    STAGE_MISSED,  /* It had passed the start before the window came. */
    STAGE_SETTLED,
};

/* What the ledger remembers of a window's start. */
struct window_notes {
    struct mark *_Atomic marks; /* For each device, once the history there may be thinned. */
    int64_t sealed_ns; /* What it added to its name's cover in time that has been sealed. */
    double sealed_j;
    struct headway starts[];
};

struct joules_window {
    joules_meter *meter;
    struct name *name;
    union {
        char *own_name; /* Its text, if `name` is the shared one for names past the limit. */
        /* Instead, for a step: how late its edges may have been seen. Floats keep it small. */
        struct {
            float start_delay_s, end_delay_s;
        };
    };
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
    uint32_t summed; /* How many windows it stands for; 0 for an ordinary one. */
    _Atomic short device;
    _Atomic unsigned char unit;
    bool followed;
    atomic_bool is_clipped; /* It began before the run, or ended before it began. */
    bool is_late;           /* It was given after the event, so those that follow it may be too. */

    /* Written by the ledger. */
    unsigned char stage;
    bool is_incomplete; /* It came after the history had let go of its start. */
    joules_window *next;
    struct window_notes *_Atomic notes; /* Or NULL. */
    joules_result *_Atomic results;     /* The total, then each device. */
};

_Static_assert(sizeof(joules_window) <= 120, "glibc takes a lock to recycle larger blocks");

static inline const char *window_name(const joules_window *window)
{
    return !window->gap && window->own_name ? window->own_name : window->name->text;
}

/* A step has a gap and no text. A time of NEVER stands for now, here and in window_end(). */
int window_begin(joules_meter *meter, const char *text, int64_t number, uint64_t gap,
                 int64_t start_ns, joules_window **window);
void window_end(joules_window *window, int64_t end_ns);

/* For a step that has not ended. */
void window_set_delays(joules_window *step, int64_t start_delay_ns, int64_t end_delay_ns);

/* The plain curve's figures up to `end_ns`, with `sharpened` for each device unless it is NULL. */
void window_measure(joules_window *window, int64_t end_ns, const struct sharpened *sharpened,
                    joules_result *total, joules_result *devices);

/* Creates them if need be; NULL if out of memory. For the ledger alone. */
struct window_notes *window_notes(joules_window *window);

/* Drops one reference, and frees the window with the last. */
void window_unref(joules_window *window);

#endif
