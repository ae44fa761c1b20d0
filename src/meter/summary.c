#include "base/duration.h"
#include "meter/meter.h"

#include <math.h>

/*
 * Cloud Carbon Footprint's figure for a busy vCPU of an unknown AWS processor. It comes from whole
 * servers, and is commonly off by a factor of two.
 */
#define BUSY_CPU_W 3.5
#define CPU_MODEL "CPU time x 3.5 W per busy vCPU (Cloud Carbon Footprint; often off by 2x)"
#define DRIVER_MODEL "the driver's own power model, for a GPU without a sensor"

bool meter_is_modelled(const joules_meter *meter)
{
    for (size_t i = 0; i < meter->device_count; i++)
        if (meter->devices[i].in_total && meter->devices[i].modelled)
            return true;
    return false;
}

static void estimate(joules_meter *meter, const struct span *run, joules_summary *summary)
{
    double driver_j = NAN;
    bool measured = false;
    for (size_t i = 0; i < meter->device_count; i++) {
        double energy_j = measure_device_j(meter, i, run);
        if (isnan(energy_j))
            continue;
        if (meter->devices[i].estimate)
            driver_j = fmax(driver_j, 0) + energy_j;
        else
            measured = true;
    }
    double cpu_j = measured || meter->left_kinds ? NAN : meter->cpu_time_s * BUSY_CPU_W;
    summary->estimated_energy_j = isnan(cpu_j) ? driver_j : cpu_j + fmax(driver_j, 0);
    if (!isnan(cpu_j))
        summary->estimate_model = isnan(driver_j) ? CPU_MODEL : CPU_MODEL ", plus " DRIVER_MODEL;
    else if (!isnan(driver_j))
        summary->estimate_model = DRIVER_MODEL;
    else if (meter_is_modelled(meter))
        summary->estimate_model = "the chip maker's own energy model";
}

void meter_summarise(joules_meter *meter, joules_summary *summary, joules_result *devices)
{
    *summary = (joules_summary){.scope = meter->scope};

    struct ledger *ledger = &meter->ledger;
    struct span run = {meter->run.start_ns, meter_now_ns(meter), .whole_run = true};
    joules_mean mean;
    ledger_try(meter);
    pthread_mutex_lock(&ledger->figures_lock);
    measure(meter, &run, &summary->total, devices);
    joules_phase steps = phase_of(meter, &meter->names.step, &summary->total, &mean);
    summary->steps = meter->names.step.account ? meter->names.step.account->turns : 0;
    summary->summed_windows = ledger->summed_windows;
    pthread_mutex_unlock(&ledger->figures_lock);

    double total_j = summary->total.energy_j;
    double step_energy_j = fmin(isnan(steps.energy_j) ? 0 : steps.energy_j, total_j);
    summary->step_windows = steps.count;
    summary->mean_step_energy_j = mean.energy_j;
    summary->step_energy_j =
        isnan(total_j) || (steps.count > 0 && isnan(steps.energy_j)) ? NAN : step_energy_j;
    summary->outside_energy_j = total_j - step_energy_j;

    for (size_t i = 0; i < meter->device_count; i++) {
        struct track *track = meter->tracks[i];
        pthread_mutex_lock(&track->lock);
        uint64_t samples = analysis_status(track->analysis)->samples;
        if (meter->devices[i].in_total && samples > summary->samples)
            summary->samples = samples;
        pthread_mutex_unlock(&track->lock);
    }
    estimate(meter, &run, summary);
}
