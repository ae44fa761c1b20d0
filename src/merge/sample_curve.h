/* Each device's energy from a record's start up to any time, interpolated between samples. */
#ifndef JOULES_MERGE_SAMPLE_CURVE_H
#define JOULES_MERGE_SAMPLE_CURVE_H

#include "record/read/records.h"

/* The samples on either side of some time. The record's start and end count as samples. */
struct odometer {
    const struct record *record;
    struct record_cursor *cursor;
    double before_s, after_s;
    double *before_j, *after_j;
    const struct record_row *after; /* NULL at the record's end. */
};

void odometer_open(struct odometer *odometer, const struct record *record);

/* Goes on to the next sample. False past the record's end. */
bool odometer_advance(struct odometer *odometer);

/* Moves to the samples around this time. Few are parsed, however far it is. */
void odometer_move(struct odometer *odometer, double elapsed_s);

/* For a time between the two samples, or else as at the nearer. */
double odometer_energy_j(const struct odometer *odometer, size_t device, double elapsed_s);

/* The most by which that can be wrong, for power between 0 and the interval's peak. */
double odometer_error_j(const struct odometer *odometer, size_t device, double elapsed_s);

/* A zeroed one may be closed. */
void odometer_close(struct odometer *odometer);

#endif
