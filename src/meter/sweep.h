/*
 * The sweep visits the ends of all windows in time order. That gives each name's energy with
 * overlaps counted once, and the timeline on which the phase fit works.
 */
#ifndef JOULES_METER_SWEEP_H
#define JOULES_METER_SWEEP_H

#include "analysis/timeline.h"
#include "joules.h"
#include "meter/names.h"

/* Threads that intern names at the same moment can take the table a little past its limit. */
enum { NAMED_LIMIT = 2 * NAME_LIMIT };

struct edge {
    int64_t time_ns;
    double total_j; /* The total curve's value. */
    struct name *name;
    enum { EDGE_BEGIN, EDGE_END, EDGE_CANCEL } kind;
};

struct sweep {
    int64_t time_ns; /* Every edge up to here has been visited. */
    struct edge *edges;
    size_t edge_count;
    size_t edge_capacity;

    int depth;          /* Windows of any name that are open. */
    int64_t covered_ns; /* Time inside at least one window. */

    struct name *named[NAMED_LIMIT]; /* In order of first use. */
    size_t named_count;
    uint64_t open_names; /* A bit for each of `named`, while there are few enough to fit. */
    struct timeline timeline;
    struct fit **fits; /* One for each device, or NULL. */
    size_t fit_count;
    bool unfit; /* There are too many names, or too many combinations of them. */
};

void sweep_init(struct sweep *sweep, int64_t start_ns);
void sweep_free(struct sweep *sweep);

/* The ledger calls these with its lock held. `start_j` is the total curve at the window's start. */
void sweep_opened(joules_meter *meter, joules_window *window, double start_j);
void sweep_settled(joules_meter *meter, joules_window *window, double start_j,
                   const joules_result *total);
void sweep_cancelled(joules_meter *meter, const joules_window *window);
void sweep_advance(joules_meter *meter, int64_t time_ns);

#endif
