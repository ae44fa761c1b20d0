#include "carbon/rates.h"

#include "carbon/cells.h"
#include "carbon/regions.h"
#include "joules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_PUE 10.0
#define MOST_PRICE 1e9

int rates_set_region(struct rates *rates, const char *value, struct text *why)
{
    struct grid grid;
    const char *code = region_find(value, &grid, why);
    if (!code)
        return JOULES_EINVAL;
    snprintf(rates->region, sizeof rates->region, "%s", code);
    if (!rates->own_intensity)
        rates->grid = grid;
    return 0;
}

static bool is_unclear(const struct decimal *number, const char *value, struct text *why)
{
    if (!number->doubtful || number->mark != ',')
        return false;
    text_printf(why,
                "the comma in '%.200s' could set off decimals or thousands; write a point, or "
                "nothing",
                value);
    return true;
}

static bool is_intensity_unit(const char *unit)
{
    unit += strspn(unit, " ");
    return !*unit || strcasecmp(unit, "g") == 0 || strcasecmp(unit, "g/kWh") == 0 ||
           strcasecmp(unit, "gCO2e/kWh") == 0;
}

int rates_set_intensity(struct rates *rates, const char *value, struct text *why)
{
    struct grid grid = {NAN};
    struct decimal number;
    const char *unit = decimal_parse(value + (*value == '-'), &number);
    if (unit && is_intensity_unit(unit)) {
        if (*value == '-' || is_unclear(&number, value, why) || number.value > MOST_G_PER_KWH)
            return JOULES_EINVAL;
        grid.g_per_kwh = number.value;
        snprintf(grid.source, sizeof grid.source, "the user's own figure");
    } else {
        int error = table_read(value, &grid.table, why);
        if (error)
            return error;
        snprintf(grid.source, sizeof grid.source, "the table %.255s%s", base_name(value),
                 grid.table->assumed_utc ? ", with its times read as UTC" : "");
        snprintf(grid.basis, sizeof grid.basis, "%s", grid.table->basis);
    }
    free(rates->grid.table);
    rates->grid = grid;
    rates->own_intensity = true;
    return 0;
}

int rates_set_pue(struct rates *rates, const char *value)
{
    struct decimal number;
    const char *end = decimal_parse(value, &number);
    if (!end || *end || number.value < 1 || number.value > MOST_PUE)
        return JOULES_EINVAL;
    rates->pue = number.value;
    return 0;
}

/* Takes a sign or a three-letter code, and the space around it. */
static const char *take_currency(const char *at, char currency[8])
{
    static const char *const signs[] = {"$", "€", "£", "¥", "₹", "₩", NULL};
    at += strspn(at, " ");
    size_t length = is_letter(at[0]) && is_letter(at[1]) && is_letter(at[2]) ? 3 : 0;
    for (const char *const *sign = signs; *sign; sign++)
        if (strncmp(at, *sign, strlen(*sign)) == 0)
            length = strlen(*sign);
    for (size_t i = 0; i < length; i++)
        currency[i] = (char)(is_letter(at[i]) ? at[i] & ~0x20 : at[i]);
    return at + length + strspn(at + length, " ");
}

static bool differ(const char *currency, const char *other)
{
    return *currency && *other && strcmp(currency, other) != 0;
}

int rates_set_price(struct rates *rates, double *price, const char *value, struct text *why)
{
    char currency[sizeof rates->currency] = "";
    struct decimal number;
    const char *start = take_currency(value, currency);
    /* Unquoted, $0.12 reaches us as the shell's name and ".12", and $2.50 as ".50". */
    const char *end = is_digit(*start) ? decimal_parse(start, &number) : NULL;
    if (end && !*currency)
        end = take_currency(end, currency);
    if (!end || *end || is_unclear(&number, value, why) || number.value > MOST_PRICE)
        return JOULES_EINVAL;

    bool has_other = !isnan(price == &rates->price_kwh ? rates->price_gpu_hour : rates->price_kwh);
    if (has_other && differ(currency, rates->currency)) {
        text_printf(why, "the prices are in %s and in %s; give both in one currency",
                    rates->currency, currency);
        return JOULES_EINVAL;
    }
    if (*currency || !has_other)
        memcpy(rates->currency, currency, sizeof currency);
    *price = number.value;
    return 0;
}

struct rates rates_override(const struct rates *recorded, const struct rates *given)
{
    struct rates rates = *given;
    if (!*given->grid.source)
        rates.grid = recorded->grid;
    if (!*given->region)
        memcpy(rates.region, recorded->region, sizeof rates.region);
    if (isnan(given->pue))
        rates.pue = recorded->pue;
    if (differ(given->currency, recorded->currency))
        return rates;
    if (isnan(given->price_kwh))
        rates.price_kwh = recorded->price_kwh;
    if (isnan(given->price_gpu_hour))
        rates.price_gpu_hour = recorded->price_gpu_hour;
    if (!*given->currency)
        memcpy(rates.currency, recorded->currency, sizeof rates.currency);
    return rates;
}

bool rates_copy(struct rates *to, const struct rates *from)
{
    *to = *from;
    const struct intensity_table *table = from->grid.table;
    if (!table)
        return true;
    size_t size = sizeof *table + table->count * sizeof *table->periods;
    to->grid.table = malloc(size);
    return to->grid.table && memcpy(to->grid.table, table, size);
}

void rates_free(struct rates *rates)
{
    free(rates->grid.table);
    rates->grid.table = NULL;
}
