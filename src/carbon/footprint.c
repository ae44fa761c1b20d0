#include "carbon/footprint.h"

#include "base/duration.h"

#include <string.h>
#include <time.h>

#define J_PER_KWH 3.6e6

struct exposure exposure_begin(int64_t start_wall_ns)
{
    return (struct exposure){start_wall_ns, start_wall_ns};
}

void exposure_add(struct exposure *exposure, const struct rates *rates, int64_t wall_ns,
                  double energy_j)
{
    const struct intensity_table *table = rates->grid.table;
    if (wall_ns <= exposure->end_ns)
        return;
    double added_j = isnan(energy_j) ? 0 : energy_j - exposure->energy_j;
    double power_w = added_j / seconds(wall_ns - exposure->end_ns);
    for (int64_t time_ns = exposure->end_ns, until_ns = 0;
         table && !exposure->uncovered && time_ns < wall_ns; time_ns = until_ns) {
        double g_per_kwh = table_at(table, time_ns, &until_ns);
        double length_s = seconds(min_ns(until_ns, wall_ns) - time_ns);
        exposure->by_time += g_per_kwh * length_s;
        exposure->by_energy += g_per_kwh * length_s * power_w;
        exposure->uncovered = isnan(g_per_kwh);
        exposure->uncovered_ns = time_ns;
    }
    exposure->end_ns = wall_ns;
    exposure->energy_j += added_j;
}

static void explain_gap(const struct grid *grid, int64_t wall_ns, struct text *why)
{
    const struct intensity_table *table = grid->table;
    text_add(why, "the intensity table does not cover the run: it has no figure for ");
    table_add_time(why, wall_ns);
    text_add(why, ", and its rows go from ");
    table_add_time(why, table->periods[0].start_ns);
    text_add(why, " to ");
    table_add_time(why, table->periods[table->count - 1].start_ns);
}

/* The mean over the run's joules; over its time if there were none. */
static double mean_g_per_kwh(const struct grid *grid, const struct exposure *exposure,
                             struct text *why)
{
    int64_t until_ns = 0;
    double first = table_at(grid->table, exposure->start_ns, &until_ns);
    if (exposure->uncovered || isnan(first)) {
        explain_gap(grid, exposure->uncovered ? exposure->uncovered_ns : exposure->start_ns, why);
        return NAN;
    }
    if (exposure->end_ns <= until_ns)
        return first;
    return exposure->energy_j > 0
               ? exposure->by_energy / exposure->energy_j
               : exposure->by_time / seconds(exposure->end_ns - exposure->start_ns);
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

joules_footprint footprint_of_rates(const struct rates *rates)
{
    return (joules_footprint){
        .co2e_g = NAN,
        .electricity_cost = NAN,
        .rental_cost = NAN,
        .estimated_co2e_g = NAN,
        .estimated_electricity_cost = NAN,
        .intensity_g_per_kwh = rates->grid.g_per_kwh,
        .pue = rates->pue,
        .price_kwh = rates->price_kwh,
        .price_gpu_hour = rates->price_gpu_hour,
        .region = or_null(rates->region),
        .source = or_null(rates->grid.source),
        .basis = or_null(rates->grid.basis),
        .currency = or_null(rates->currency),
        .year = rates->grid.year,
    };
}

joules_footprint footprint_of(const struct rates *rates, const struct consumption *used,
                              const struct exposure *exposure, struct text *why)
{
    joules_footprint footprint = footprint_of_rates(rates);
    if (rates->grid.table) {
        time_t start_s = (time_t)(exposure->start_ns / NS_PER_S);
        struct tm start = {0};
        gmtime_r(&start_s, &start);
        footprint.year = start.tm_year + 1900;
        footprint.intensity_g_per_kwh = mean_g_per_kwh(&rates->grid, exposure, why);
    }
    double kwh_per_j = (isnan(rates->pue) ? 1 : rates->pue) / J_PER_KWH;
    double kwh = used->energy_j * kwh_per_j;
    double estimated_kwh = isnan(kwh) ? used->estimated_energy_j * kwh_per_j : NAN;
    footprint.co2e_g = kwh * footprint.intensity_g_per_kwh;
    footprint.electricity_cost = kwh * rates->price_kwh;
    footprint.estimated_co2e_g = estimated_kwh * footprint.intensity_g_per_kwh;
    footprint.estimated_electricity_cost = estimated_kwh * rates->price_kwh;
    if (used->gpu_count > 0)
        footprint.rental_cost =
            (double)used->gpu_count * used->duration_s / 3600 * rates->price_gpu_hour;
    return footprint;
}

static bool is_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static double shared(double a, double b)
{
    return a == b ? a : NAN;
}

/* The mean over both parts' kWh. */
static double merged_g_per_kwh(const joules_footprint *a, const joules_footprint *b)
{
    if (a->intensity_g_per_kwh == b->intensity_g_per_kwh)
        return a->intensity_g_per_kwh;
    return (a->co2e_g + b->co2e_g) /
           (a->co2e_g / a->intensity_g_per_kwh + b->co2e_g / b->intensity_g_per_kwh);
}

void footprint_merge(joules_footprint *sum, const joules_footprint *part)
{
    sum->intensity_g_per_kwh = merged_g_per_kwh(sum, part);
    sum->co2e_g += part->co2e_g;
    sum->estimated_co2e_g += part->estimated_co2e_g;
    double exchange = is_same(sum->currency, part->currency) ? 1 : NAN;
    sum->electricity_cost += exchange * part->electricity_cost;
    sum->estimated_electricity_cost += exchange * part->estimated_electricity_cost;
    sum->rental_cost += exchange * part->rental_cost;

    sum->pue = shared(sum->pue, part->pue);
    sum->price_kwh = shared(sum->price_kwh, exchange * part->price_kwh);
    sum->price_gpu_hour = shared(sum->price_gpu_hour, exchange * part->price_gpu_hour);
    if (!is_same(sum->region, part->region))
        sum->region = NULL;
    if (!is_same(sum->source, part->source) || !is_same(sum->basis, part->basis) ||
        sum->year != part->year) {
        sum->source = "several sources";
        sum->basis = MIXED_BASIS;
        sum->year = 0;
    }
}
