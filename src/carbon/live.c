/*
 * A table's hours are weighed as the run passes them, because by the end of a long run the curves'
 * old points are hours apart.
 */
#include "carbon/live.h"

#include "base/duration.h"
#include "meter/measure.h"
#include "meter/results.h"

#include <stdlib.h>

struct live_footprint {
    joules_meter *meter;
    struct rates rates;
    int64_t wall_offset_ns; /* From the meter's clock. */
    pthread_mutex_t lock;
    struct exposure exposure; /* Ends where the intensity changes. */
    atomic_bool warned;
};

/* Goes through every change of intensity up to `time_ns`. */
static void weigh(const struct live_footprint *live, struct exposure *exposure, int64_t time_ns)
{
    joules_meter *meter = live->meter;
    while (live->rates.grid.table) {
        int64_t until_ns = 0;
        table_at(live->rates.grid.table, exposure->end_ns, &until_ns);
        if (until_ns > time_ns + live->wall_offset_ns)
            return;
        struct span span = {meter->run.start_ns, until_ns - live->wall_offset_ns,
                            .energy_only = true};
        joules_result so_far;
        measure(meter, &span, &so_far, NULL);
        exposure_add(exposure, &live->rates, until_ns, so_far.energy_j);
    }
}

void live_footprint_advance(struct live_footprint *live, int64_t time_ns)
{
    pthread_mutex_lock(&live->lock);
    weigh(live, &live->exposure, time_ns);
    pthread_mutex_unlock(&live->lock);
}

int live_footprint_open(joules_meter *meter, const struct rates *rates, struct live_footprint **out,
                        struct text *why)
{
    struct live_footprint *live = *out = calloc(1, sizeof *live);
    if (!live)
        return JOULES_ENOMEM;
    live->meter = meter;
    pthread_mutex_init(&live->lock, NULL);
    live->wall_offset_ns = meter->run.clock->wall_ns() - meter->run.clock->now_ns();
    live->exposure = exposure_begin(meter->run.start_ns + live->wall_offset_ns);
    if (!rates_copy(&live->rates, rates))
        return JOULES_ENOMEM;

    const struct consumption nothing = {NAN, NAN};
    joules_footprint start = footprint_of(rates, &nothing, &live->exposure, why);
    if (!rates->grid.table || !isnan(start.intensity_g_per_kwh))
        return 0;
    text_add(why, "; record the run, and give a newer table to 'joules report'");
    return JOULES_EINVAL;
}

joules_footprint live_footprint_rates(const struct live_footprint *live)
{
    static const struct rates unset = RATES_UNSET;
    return footprint_of_rates(live ? &live->rates : &unset);
}

void live_footprint_read(struct live_footprint *live, joules_footprint *footprint)
{
    *footprint = live_footprint_rates(live);
    if (!footprint_is_wanted(footprint))
        return;
    joules_meter *meter = live->meter;
    pthread_mutex_lock(&live->lock);
    struct exposure exposure = live->exposure;
    pthread_mutex_unlock(&live->lock);

    joules_summary run;
    meter_summarise(meter, &run, NULL);
    struct consumption used = {run.total.energy_j, run.estimated_energy_j, run.total.duration_s};
    for (size_t i = 0; i < meter->device_count; i++)
        used.gpu_count += is_whole_gpu(&meter->devices[i]);
    int64_t end_ns = run.total.start_ns + llround(run.total.duration_s * 1e9);
    weigh(live, &exposure, end_ns);
    exposure_add(&exposure, &live->rates, end_ns + live->wall_offset_ns, used.energy_j);

    struct text why = {0};
    *footprint = footprint_of(&live->rates, &used, &exposure, &why);
    if (why.length > 0 && !atomic_exchange(&live->warned, true))
        notices_warn(&meter->run.notices, "meter", "uncovered",
                     "Give a longer table to 'joules report'.", "there is no carbon figure, as %s",
                     why.bytes);
    text_free(&why);
}

void live_footprint_finish(struct live_footprint *live)
{
    if (live->rates.grid.table)
        live_footprint_read(live, &(joules_footprint){0});
}

void live_footprint_free(struct live_footprint *live)
{
    if (!live)
        return;
    rates_free(&live->rates);
    pthread_mutex_destroy(&live->lock);
    free(live);
}
