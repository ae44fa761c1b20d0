/* Any bytes give a sound table, or a reason why not; and likewise a region. */
#include "carbon/footprint.h"
#include "carbon/regions.h"

#include <stdlib.h>
#include <string.h>

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void check_table(struct intensity_table *table)
{
    const struct period *first = table->periods, *last = first + table->count - 1;
    require(table->count >= 2 && isnan(last->g_per_kwh));
    for (const struct period *period = first; period < last; period++)
        require(period->start_ns < period[1].start_ns &&
                !(period->g_per_kwh < 0 || period->g_per_kwh > MOST_G_PER_KWH));

    struct rates rates = RATES_UNSET;
    struct text why = {0};
    rates.grid.table = table;
    struct exposure exposure = exposure_begin(first->start_ns);
    exposure_add(&exposure, &rates, last->start_ns, 3.6e6);
    double co2e_g = footprint_of(&rates, &(struct consumption){3.6e6}, &exposure, &why).co2e_g;
    require(why.length > 0 ? isnan(co2e_g) : co2e_g >= 0 && co2e_g <= MOST_G_PER_KWH + 1e-6);
    text_free(&why);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct intensity_table *table = NULL;
    struct text why = {0};
    int error = table_parse((const char *)bytes, length, &table, &why);
    require(error ? !table && why.length > 0 : table && why.length == 0);
    if (table)
        check_table(table);
    free(table);

    if (length < 12) { /* Suggestions are slow. */
        char name[12] = "";
        struct grid grid;
        memcpy(name, bytes, length);
        text_clear(&why);
        require(region_find(name, &grid, &why) ? grid.g_per_kwh > 0 : why.length > 0);
    }
    text_free(&why);
    return 0;
}
