/* Yearly carbon intensities of countries, US states and cloud regions. */
#ifndef JOULES_CARBON_REGIONS_H
#define JOULES_CARBON_REGIONS_H

#include "carbon/grid.h"

/* Returns the region's usual code; or NULL, and `why` suggests near ones. */
const char *region_find(const char *name, struct grid *grid, struct text *why);

#endif
