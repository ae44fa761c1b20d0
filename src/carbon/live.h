/* The carbon and cost of a meter's run. */
#ifndef JOULES_CARBON_LIVE_H
#define JOULES_CARBON_LIVE_H

#include "carbon/footprint.h"

struct live_footprint;

/*
 * For a meter that has started. Copies the rates. *live is set even on failure.
 * Returns 0, JOULES_ENOMEM, or JOULES_EINVAL if a table does not cover the start.
 */
int live_footprint_open(joules_meter *meter, const struct rates *rates,
                        struct live_footprint **live, struct text *why);

/* Weighs the energy up to a settled time. With a table, call it at each of the meter's samples. */
void live_footprint_advance(struct live_footprint *live, int64_t time_ns);

/* As joules_meter_footprint(). With NULL, everything is absent. */
void live_footprint_read(struct live_footprint *live, joules_footprint *footprint);

/* The rates alone. `live` may be NULL. */
joules_footprint live_footprint_rates(const struct live_footprint *live);

/* At the run's end: warns if it has outlasted its table. */
void live_footprint_finish(struct live_footprint *live);

void live_footprint_free(struct live_footprint *live);

#endif
