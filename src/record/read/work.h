/* Units of work, such as tokens, and the energy that paid for them. */
#ifndef JOULES_RECORD_READ_WORK_H
#define JOULES_RECORD_READ_WORK_H

#include "record/read/pool.h"

#include <stdbool.h>

struct work {
    double units;
    const char *unit; /* Its name, or "". */
    double energy_j, error_j;
    bool of_run; /* The whole total paid, and not only the steps. */
    bool mixed;  /* Units that clash have met, so there is no sum. */
};

struct work work_unknown(void);

/* Whether they cannot be summed or compared. Units with no name may be of any. */
bool works_clash(const struct work *a, const struct work *b);

/* Adds the part's units, but not its energy: ranks that share a device have only one energy. */
void work_add_units(struct work *sum, const struct work *part);
void work_add_energy(struct work *sum, double energy_j, double error_j);

/* Adds both, if the part has units. */
void work_add(struct work *sum, const struct work *part);

/* Such as "a token", "an image" or "a unit". */
const char *work_one(struct pool *pool, const struct work *work);

static inline double energy_per_unit_j(const struct work *work)
{
    return work->energy_j / work->units;
}

static inline double error_per_unit_j(const struct work *work)
{
    return work->error_j / work->units;
}

#endif
