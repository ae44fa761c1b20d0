#include "record/read/records.h"

#include <string.h>

struct work work_unknown(void)
{
    return (struct work){NAN, "", NAN, NAN};
}

bool works_clash(const struct work *a, const struct work *b)
{
    return a->mixed || b->mixed ||
           (a->units > 0 && b->units > 0 &&
            (a->of_run != b->of_run || (*a->unit && *b->unit && strcmp(a->unit, b->unit) != 0)));
}

void work_add_units(struct work *sum, const struct work *part)
{
    if (works_clash(sum, part)) {
        *sum = work_unknown();
        sum->mixed = true;
    } else if (part->units > 0) {
        sum->units = plus(sum->units, part->units);
        sum->unit = *sum->unit ? sum->unit : part->unit;
        sum->of_run = part->of_run;
    }
}

void work_add_energy(struct work *sum, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return;
    sum->error_j = isnan(sum->energy_j) ? error_j : sum->error_j + error_j;
    sum->energy_j = plus(sum->energy_j, energy_j);
}

void work_add(struct work *sum, const struct work *part)
{
    work_add_units(sum, part);
    if (part->units > 0)
        work_add_energy(sum, part->energy_j, part->error_j);
}

const char *work_one(struct pool *pool, const struct work *work)
{
    const char *name = *work->unit ? work->unit : "unit";
    return pool_printf(pool, "%s %s", strchr("aeioAEIO", *name) ? "an" : "a", name);
}
