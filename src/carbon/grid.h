/* A carbon intensity, and where it comes from. */
#ifndef JOULES_CARBON_GRID_H
#define JOULES_CARBON_GRID_H

#include "carbon/table.h"

struct grid {
    double g_per_kwh;              /* NaN if there is none, or a table. */
    struct intensity_table *table; /* Or NULL. */
    char source[320];              /* Empty if there is no intensity. */
    char basis[16];
    int year; /* 0 if unknown. */
};

#endif
