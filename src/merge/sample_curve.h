/*
 * Each device's energy from a record's start up to any time, interpolated between its samples. Only
 * the two samples around that time are held, and the record's start and end count as samples.
 */
#ifndef JOULES_MERGE_SAMPLE_CURVE_H
#define JOULES_MERGE_SAMPLE_CURVE_H

#include "record/read/records.h"

/* Set the first two members and zero the rest. Afterwards, close the cursor. */
struct sample_curve {
    const struct record *record;
    struct pool *pool;
    struct record_cursor *cursor;
    double before_s, after_s;
    double *before_j, *after_j;
    const struct record_row *after; /* NULL at the record's end. */
};

/* Goes on to the next sample. False past the record's end. */
bool sample_curve_advance(struct sample_curve *curve);

/* Moves to this time if need be, and adds to `*error_j` the most by which the answer is wrong. */
double sample_curve_energy_j(struct sample_curve *curve, size_t device, double elapsed_s,
                             double *error_j);

#endif
