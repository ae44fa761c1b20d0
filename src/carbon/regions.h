/* Yearly carbon intensities of countries, US states and cloud regions. */
#ifndef JOULES_CARBON_REGIONS_H
#define JOULES_CARBON_REGIONS_H

#include "carbon/rates.h"

/* A table of figures, and its credit. docs/reference/carbon.md gives the editions and licences. */
struct publisher {
    const char *name;
    const char *basis;
};

struct region {
    const char *code;
    const char *alias; /* Or NULL. */
    const char *name;  /* For a cloud region, the code of the place where it is. */
    double g_per_kwh;  /* 0 for a cloud region that takes its place's. */
    int year;
};

struct region_list {
    const struct region *regions; /* Ends with {0}. */
    const char *cloud;            /* NULL for places. */
    struct publisher publisher;
};

/* Ends with {0}. */
extern const struct region_list region_lists[];

/* Returns the region's usual code; or NULL, and `why` suggests near ones. */
const char *region_find(const char *name, struct grid *grid, struct text *why);

#endif
