#include "record/read/records.h"

#include <string.h>

struct unit_sum units_unknown(void)
{
    return (struct unit_sum){NAN, "", NAN, NAN};
}

bool units_clash(const struct unit_sum *a, const struct unit_sum *b)
{
    return a->mixed || b->mixed ||
           (a->count > 0 && b->count > 0 &&
            (a->of_run != b->of_run || (*a->name && *b->name && strcmp(a->name, b->name) != 0)));
}

void units_add_count(struct unit_sum *sum, const struct unit_sum *part)
{
    if (units_clash(sum, part)) {
        *sum = units_unknown();
        sum->mixed = true;
    } else if (part->count > 0) {
        sum->count = plus(sum->count, part->count);
        sum->name = *sum->name ? sum->name : part->name;
        sum->of_run = part->of_run;
    }
}

void units_add_energy(struct unit_sum *sum, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return;
    sum->error_j = isnan(sum->energy_j) ? error_j : sum->error_j + error_j;
    sum->energy_j = plus(sum->energy_j, energy_j);
}

void units_add(struct unit_sum *sum, const struct unit_sum *part)
{
    units_add_count(sum, part);
    if (part->count > 0)
        units_add_energy(sum, part->energy_j, part->error_j);
}
