/* The published tables of carbon intensity. */
#ifndef JOULES_CARBON_REGION_LISTS_H
#define JOULES_CARBON_REGION_LISTS_H

#include <stddef.h>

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

#endif
