#include "base/ascii.h"
#include "base/json.h"
#include "carbon/footprint.h"

#include <string.h>

bool footprint_is_wanted(const joules_footprint *footprint)
{
    return footprint->source || !isnan(footprint->pue) || !isnan(footprint->price_kwh) ||
           !isnan(footprint->price_gpu_hour);
}

/* Not printf(), whose point is the locale's. More decimals are added to show `digits` digits. */
static void add_amount(struct text *out, double amount, int decimals, int digits)
{
    if (amount > 0)
        decimals = (int)fmin(15, fmax(decimals, digits - 1 - floor(log10(amount))));
    text_add_number(out, amount, decimals);
}

static void add_money(struct text *out, double amount, const char *currency, int digits)
{
    bool is_symbol = currency && !is_letter(*currency);
    text_add(out, is_symbol ? currency : "");
    add_amount(out, amount, 2, digits);
    if (out->length > 2 && out->bytes[out->length - 2] == '.')
        text_add(out, "0");
    text_add(out, currency && !is_symbol ? currency : "");
}

void footprint_add_money(struct text *out, double amount, const char *currency)
{
    add_money(out, amount, currency, 2);
}

void footprint_add_price(struct text *out, double price, const char *currency)
{
    add_money(out, price, currency, 4);
}

static void add_grams_field(struct text *out, const char *key, double co2e_g)
{
    if (!isfinite(co2e_g))
        return;
    text_printf(out, " %s:", key);
    add_amount(out, co2e_g, 1, 3);
    text_add(out, "g");
}

static void add_money_field(struct text *out, const char *key, double amount, const char *currency)
{
    if (!isfinite(amount))
        return;
    text_printf(out, " %s:", key);
    footprint_add_money(out, amount, currency);
}

void footprint_add_fields(struct text *out, const joules_footprint *footprint)
{
    const char *currency = footprint->currency;
    add_grams_field(out, "co2e", footprint->co2e_g);
    add_grams_field(out, "estimated_co2e", footprint->estimated_co2e_g);
    add_money_field(out, "electricity_cost", footprint->electricity_cost, currency);
    add_money_field(out, "estimated_electricity_cost", footprint->estimated_electricity_cost,
                    currency);
    add_money_field(out, "rental_cost", footprint->rental_cost, currency);
}

void footprint_add_origin(struct text *out, const joules_footprint *footprint)
{
    text_add(out, footprint->source ? footprint->source : "source not stated");
    if (footprint->basis && strcmp(footprint->basis, MIXED_BASIS) == 0)
        return;
    if (footprint->year)
        text_printf(out, "; %d; ", footprint->year);
    else
        text_add(out, "; year not stated; ");
    text_add(out, footprint->basis ? footprint->basis : "basis not stated");
}

static void add_intensity(struct text *out, const joules_footprint *footprint)
{
    text_add(out, "carbon");
    if (isfinite(footprint->intensity_g_per_kwh)) {
        text_add(out, " at ");
        add_amount(out, footprint->intensity_g_per_kwh, 1, 3);
        text_add(out, " gCO2e/kWh");
    }
    text_add(out, " (");
    footprint_add_origin(out, footprint);
    text_add(out, ")");
}

void footprint_add_note(struct text *out, const joules_footprint *footprint, const char *scope)
{
    bool estimated =
        isfinite(footprint->estimated_co2e_g) || isfinite(footprint->estimated_electricity_cost);
    bool carbon = isfinite(footprint->co2e_g) || isfinite(footprint->estimated_co2e_g);
    bool cost =
        isfinite(footprint->electricity_cost) || isfinite(footprint->estimated_electricity_cost);
    if (!carbon && !cost)
        return;
    if (carbon)
        add_intensity(out, footprint);
    if (cost)
        text_add(out, carbon ? " and electricity" : "electricity");
    if (cost && isfinite(footprint->price_kwh)) {
        text_add(out, " at ");
        footprint_add_price(out, footprint->price_kwh, footprint->currency);
        text_add(out, " per kWh");
    }
    if (isfinite(footprint->pue)) {
        text_add(out, ", with a PUE of ");
        text_add_number(out, footprint->pue, 3);
        text_add(out, ",");
    }
    text_add(out, carbon && cost ? " cover " : " covers ");
    if (estimated)
        text_add(out, "the estimated energy only, as nothing was measured");
    else if (scope && *scope)
        text_printf(out, "the measured devices only (%s)", scope);
    else
        text_add(out, "the measured devices only");
}

void footprint_add_rates_json(struct text *out, const joules_footprint *footprint)
{
    if (!footprint_is_wanted(footprint)) {
        json_text(out, "rates", NULL);
        return;
    }
    json_begin_object(out, "rates");
    json_text(out, "region", footprint->region);
    json_float(out, "intensity_g_per_kwh", footprint->intensity_g_per_kwh);
    json_text(out, "source", footprint->source);
    json_number(out, "year", footprint->year ? (double)footprint->year : NAN, 0);
    json_text(out, "basis", footprint->basis);
    json_float(out, "pue", footprint->pue);
    json_float(out, "price_kwh", footprint->price_kwh);
    json_float(out, "price_gpu_hour", footprint->price_gpu_hour);
    json_text(out, "currency", footprint->currency);
    json_end_object(out);
}

void footprint_add_json(struct text *out, const joules_footprint *footprint, const char *scope)
{
    json_float(out, "co2e_g", footprint->co2e_g);
    json_float(out, "electricity_cost", footprint->electricity_cost);
    json_float(out, "rental_cost", footprint->rental_cost);
    if (isfinite(footprint->estimated_co2e_g))
        json_float(out, "estimated_co2e_g", footprint->estimated_co2e_g);
    if (isfinite(footprint->estimated_electricity_cost))
        json_float(out, "estimated_electricity_cost", footprint->estimated_electricity_cost);
    struct text note = {0};
    footprint_add_note(&note, footprint, scope);
    json_text(out, "footprint_note", note.bytes);
    text_free(&note);
    footprint_add_rates_json(out, footprint);
}
