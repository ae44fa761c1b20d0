/* What turns energy into carbon and money: the settings region, intensity, pue and the prices. */
#ifndef JOULES_CARBON_RATES_H
#define JOULES_CARBON_RATES_H

#include "carbon/grid.h"

#include <math.h>

/* What is not set is NaN or empty. */
struct rates {
    char region[32];
    struct grid grid;
    bool own_intensity; /* It wins over the region's, whichever is set first. */
    double pue;
    double price_kwh;
    double price_gpu_hour;
    char currency[8];
};

#define RATES_UNSET                                                                                \
    {                                                                                              \
        .grid = {.g_per_kwh = NAN}, .pue = NAN, .price_kwh = NAN, .price_gpu_hour = NAN            \
    }

/* Each returns 0, JOULES_ENOMEM, or JOULES_EINVAL, which `why` may explain. */
int rates_set_region(struct rates *rates, const char *value, struct text *why);
int rates_set_intensity(struct rates *rates, const char *value, struct text *why);
int rates_set_pue(struct rates *rates, const char *value);
/* `price` is one of the two in `rates`. */
int rates_set_price(struct rates *rates, double *price, const char *value, struct text *why);

/*
 * The rates of a record, with those that are `given` in their place. The result borrows the table,
 * so it is not freed. Recorded prices in another currency than a given one are dropped.
 */
struct rates rates_override(const struct rates *recorded, const struct rates *given);

/* False if out of memory; `to` may be freed either way. */
bool rates_copy(struct rates *to, const struct rates *from);
void rates_free(struct rates *rates);

#endif
