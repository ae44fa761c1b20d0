/* Carbon intensity against time, from a CSV file. docs/reference/carbon.md gives the forms. */
#ifndef JOULES_CARBON_TABLE_H
#define JOULES_CARBON_TABLE_H

#include "base/text.h"

#include <stdint.h>

/* Lignite plants, the worst, give about 1,200. */
#define MOST_G_PER_KWH 5000.0

/* An intensity holds from its time to the next one's. */
struct period {
    int64_t start_ns; /* On the wall clock. */
    double g_per_kwh; /* NaN where the table has a gap, and in the last. */
};

/* One allocation. */
struct intensity_table {
    const char *basis; /* A constant. */
    bool assumed_utc;  /* Neither the times nor their heading named a zone. */
    size_t count;      /* Two or more. */
    struct period periods[];
};

/* Each returns 0, JOULES_ENOMEM, or JOULES_EINVAL with the cause. The caller frees *table. */
int table_read(const char *path, struct intensity_table **table, struct text *why);
int table_parse(const char *bytes, size_t length, struct intensity_table **table, struct text *why);

/* The intensity at a time, or NaN; and when it next changes, or INT64_MAX. */
double table_at(const struct intensity_table *table, int64_t wall_ns, int64_t *until_ns);

/* Such as "2025-03-01 14:00 UTC". */
void table_add_time(struct text *out, int64_t wall_ns);

#endif
