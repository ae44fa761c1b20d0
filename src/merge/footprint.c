/* A report's carbon and cost. Each record's energy is priced at the rates that it holds. */
#include "merge/merge.h"

enum { LONGEST_ORIGINS = 600 };

static bool is_recorded(const struct report *report, int64_t from_ns, int64_t to_ns)
{
    for (size_t i = 0; i < report->record_count; i++)
        if (wall_ns_of(report->records[i]->start_unix_s) < to_ns &&
            wall_ns_of(record_end_unix_s(report->records[i])) > from_ns)
            return true;
    return false;
}

/* Replaces the table of `rates` by its mean over the report's energy. */
static bool weigh_table(const struct report *report, struct rates *rates, struct pool *pool,
                        struct text *why)
{
    const struct intensity_table *table = rates->grid.table;
    struct exposure exposure = exposure_begin(wall_ns_of(report->start_unix_s));
    double *times_s = NULL;
    size_t count = 0;
    for (int64_t time_ns = exposure.start_ns; time_ns < wall_ns_of(report->end_unix_s);) {
        table_at(table, time_ns, &time_ns);
        *POOL_ADD(pool, times_s, count) = fmin((double)time_ns / 1e9, report->end_unix_s);
    }
    double *energy_j = pool_array(pool, count + 1, sizeof *energy_j);
    report_energy_until(report, times_s, count, energy_j);
    for (size_t i = 0; i < count; i++) {
        int64_t until_ns = 0, to_ns = wall_ns_of(times_s[i]);
        /* The time between two runs needs no figure. */
        if (isnan(table_at(table, exposure.end_ns, &until_ns)) &&
            !is_recorded(report, exposure.end_ns, to_ns))
            exposure.end_ns = to_ns;
        exposure_add(&exposure, rates, to_ns, energy_j[i]);
    }
    joules_footprint mean = footprint_of(rates, &(struct consumption){NAN, NAN}, &exposure, why);
    rates->grid.table = NULL;
    rates->grid.g_per_kwh = mean.intensity_g_per_kwh;
    rates->grid.year = mean.year;
    return !isnan(mean.intensity_g_per_kwh);
}

/* The duration is the sum of the GPUs' times, and so the count of GPUs is given as 1. */
static struct consumption used_by(const struct report *report, const struct report_input *input)
{
    struct consumption used = {NAN, NAN, 0, 1};
    for (size_t i = 0; i < input->piece_count; i++) {
        const struct piece *piece = &input->pieces[i];
        const struct record_device *device = &report->devices[piece->device].is;
        if (device->in_total)
            used.energy_j = plus(used.energy_j, piece->to_j - piece->from_j);
        if (strcmp(device->kind, "gpu") == 0 && !device->inside)
            used.duration_s += piece->to_s - piece->from_s;
    }
    return used;
}

static joules_footprint price(const struct record *record, const struct consumption *used,
                              const struct rates *given, struct pool *pool)
{
    struct rates *rates = pool_array(pool, 1, sizeof *rates);
    *rates = rates_override(&record->rates, given);
    return footprint_of(rates, used, NULL, NULL);
}

static void note_origin(struct text *origins, const joules_footprint *part)
{
    struct text origin = {0};
    footprint_add_origin(&origin, part);
    if (origins->length < LONGEST_ORIGINS && !strstr(text_string(origins), text_string(&origin)))
        text_printf(origins, "%s%s%s", origins->length ? " + " : "", text_string(&origin),
                    origins->length + origin.length + 3 < LONGEST_ORIGINS ? "" : " + others");
    text_free(&origin);
}

bool report_footprint(struct report *report, const struct rates *given, joules_footprint *footprint,
                      struct text *why)
{
    struct pool *pool = report->pool;
    struct rates rates = *given;
    if (rates.grid.table && !weigh_table(report, &rates, pool, why))
        return false;

    bool measured = !isnan(report->total.energy_j), lacks_carbon = false, has_source = false;
    size_t parts = 0;
    double gpu_s = 0;
    struct text origins = {0};
    for (size_t i = 0; i < report->record_count; i++) {
        struct consumption used = used_by(report, &report->inputs[i]);
        gpu_s += used.duration_s;
        if (!measured || (isnan(used.energy_j) && used.duration_s == 0))
            continue;
        used.energy_j = fmax(used.energy_j, 0);
        joules_footprint part = price(report->records[i], &used, &rates, pool);
        lacks_carbon |= isnan(part.co2e_g);
        has_source |= part.source != NULL;
        note_origin(&origins, &part);
        if (parts++ == 0)
            *footprint = part;
        else
            footprint_merge(footprint, &part);
    }
    if (parts == 0)
        *footprint = price(
            report->records[0],
            &(struct consumption){report->total.energy_j, report->estimated_energy_j, gpu_s, 1},
            &rates, pool);
    if (parts > 1 && footprint->basis && strcmp(footprint->basis, MIXED_BASIS) == 0)
        footprint->source = pool_string(pool, text_string(&origins));
    text_free(&origins);
    if (gpu_s == 0)
        footprint->rental_cost = NAN;
    if (lacks_carbon && has_source)
        report_warn(report,
                    "there is no carbon figure, as not every record holds an intensity; give "
                    "--region or --intensity");
    return true;
}
