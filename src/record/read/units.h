/* Units of work, such as tokens, and the energy that went into them. */
#ifndef JOULES_RECORD_READ_UNITS_H
#define JOULES_RECORD_READ_UNITS_H

#include <stdbool.h>

struct unit_sum {
    double count;
    const char *name; /* Or "". */
    double energy_j, error_j;
    bool of_run; /* The energy is the whole run's, and not only that of its steps. */
    bool mixed;  /* Units of different kinds have met, so there is no sum. */
};

struct unit_sum units_unknown(void);

/* Whether they cannot be summed or compared. Units with no name may be of any kind. */
bool units_clash(const struct unit_sum *a, const struct unit_sum *b);

/* The count and the energy are added apart, because ranks that share a device have one energy. */
void units_add_count(struct unit_sum *sum, const struct unit_sum *part);
void units_add_energy(struct unit_sum *sum, double energy_j, double error_j);

/* Adds both, if the part has units. */
void units_add(struct unit_sum *sum, const struct unit_sum *part);

static inline double energy_per_unit_j(const struct unit_sum *units)
{
    return units->energy_j / units->count;
}

static inline double error_per_unit_j(const struct unit_sum *units)
{
    return units->error_j / units->count;
}

#endif
