#include "meter/results.h"

#include "base/duration.h"
#include "meter/account.h"
#include "meter/ledger.h"
#include "meter/measure.h"

#include <stdlib.h>
#include <string.h>

/*
 * Cloud Carbon Footprint's figure for a busy vCPU of an unknown AWS processor. It comes from whole
 * servers, and is commonly off by a factor of two.
 */
#define BUSY_CPU_W 3.5
#define CPU_MODEL "CPU time x 3.5 W per busy vCPU (Cloud Carbon Footprint; often off by 2x)"
#define DRIVER_MODEL "the driver's own power model, for a GPU without a sensor"

static const struct {
    const char *code, *text;
} causes[CAUSE_COUNT] = {
    [CAUSE_FEW] = {"few", "The windows are too short for the sensor to see alone, and too few to "
                          "be fitted. Repeat them more often."},
    [CAUSE_IN_STEP] = {"in_step", "The loop keeps step with the sensor, so every reading sees the "
                                  "same mix. Change the length of a step a little."},
    [CAUSE_BRIEF] = {"brief", "The windows are too short for the sensor's timing. Put a window "
                              "around several of them, or make each longer."},
    [CAUSE_NOISY] = {"noisy", "The readings vary or disagree too much. Give the parts of the work "
                              "names of their own, and see `joules doctor` about the sensor."},
    [CAUSE_CROWDED] =
        {"crowded",
         "There are more names than can be fitted. Use fewer, and number repeats with steps."},
    [CAUSE_SUMMED] = {"summed",
                      "The windows came too fast to be kept one by one. Use fewer, longer ones."},
    [CAUSE_UNMEASURED] = {"unmeasured",
                          "No sensor measured the windows. `joules doctor` says why."},
};

const char *cause_text(const char *cause)
{
    for (int i = 0; cause && i < CAUSE_COUNT; i++)
        if (strcmp(cause, causes[i].code) == 0)
            return causes[i].text;
    return NULL;
}

static struct adjustment whole_adjustment(const struct account *account)
{
    struct adjustment sum = account->sealed, since = account->since;
    adjustment_add(&sum, account->fitted);
    /*
     * Windows that came after the latest fit are taken to err as the fitted ones did, where that is
     * less than the sum of their own bounds.
     */
    if (account->fitted_j > 0 && account->count <= 2 * account->fitted_count) {
        double growth = account->plain_j / account->fitted_j - 1;
        if (hypot(sum.error_j, sum.flaw_j) * growth < since.error_j)
            since = (struct adjustment){since.shift_j, sum.error_j * growth, sum.flaw_j * growth,
                                        sum.doubt_j * growth, sum.shared_j * growth};
    }
    since.worst_j = sum.worst_j > 0 ? 0 : since.error_j;
    adjustment_add(&sum, since);
    adjustment_add(&sum, account->summed);
    return sum;
}

static void divide_by_units(const struct account *account, const joules_phase *phase,
                            joules_mean *mean)
{
    double part = account->windows_j > 0 ? account->with_units_j / account->windows_j : 1;
    double energy_j = phase->energy_j * part, error_j = phase->error_j * part;
    /*
     * The fit treats all the windows of a name alike, so only the curve can tell those with units
     * from the rest.
     */
    if (account->with_units_turns < account->complete_turns) {
        double most_j = fmin(account->with_units_j, account->plain_j);
        double least_j = fmax(0, account->plain_j - account->windows_j + account->with_units_j);
        error_j =
            fmax(fabs(most_j - energy_j), fabs(energy_j - least_j)) + account->with_units_error_j;
    }
    mean->energy_per_unit_j = energy_j / mean->units;
    mean->error_per_unit_j = (error_j + late_error_j(account->complete_chain.late)) / mean->units;
}

/* The caller holds `figures_lock`. `run` is the total of the run so far. */
static joules_phase phase_of(joules_meter *meter, const struct name *name, const joules_result *run,
                             joules_mean *mean)
{
    const struct account *account = name && name->account ? name->account : &(struct account){0};
    joules_phase phase = {name ? name->text : NULL,
                          account->count,
                          seconds(account->duration_ns),
                          NAN,
                          NAN,
                          account->start_ns,
                          .complete = !account->incomplete};
    *mean = (joules_mean){account->complete_turns,
                          NAN,
                          NAN,
                          NAN,
                          NAN,
                          NULL,
                          NAN,
                          NAN,
                          account->count ? causes[CAUSE_UNMEASURED].code : NULL};
    if (account->units > 0 && !account->has_mixed_units) {
        mean->units = account->units;
        mean->unit = names_unit(&meter->names, account->unit);
    }
    if (!account->measured)
        return phase;

    struct adjustment adjustment = whole_adjustment(account);
    phase.energy_j = fmax(0, account->plain_j + adjustment.shift_j);
    double level_j = run->energy_j > 0 ? adjustment.shared_j * run->error_j / run->energy_j : 0;
    double own_j = hypot(adjustment.error_j, adjustment.flaw_j);
    phase.error_j = fmax(hypot(own_j, level_j), own_j + fmin(adjustment.doubt_j, run->error_j));
    phase.fitted = adjustment.shift_j != 0;
    phase.separable = adjustment.error_j <=
                      SEPARABLE_PART * fmax(run->avg_power_w * phase.duration_s, phase.energy_j);
    mean->cause = phase.separable ? NULL : causes[adjustment.cause].code;
    if (account->complete_turns > 0) {
        double part = account->windows_j > 0 ? account->complete_j / account->windows_j : 1;
        mean->energy_j = phase.energy_j * part / (double)account->complete_turns;
        mean->error_j = (phase.error_j * part + late_error_j(account->complete_chain.late)) /
                        (double)account->complete_turns;
    }
    divide_by_units(account, &phase, mean);
    mean->sum_error_j = phase.error_j += late_error_j(account->chain.late);
    return phase;
}

/* Takes `figures_lock`, and gives the run so far. */
static joules_result begin_query(joules_meter *meter)
{
    joules_result run;
    measure(meter,
            &(struct span){meter->run.start_ns, meter_now_ns(meter), .whole_run = true,
                           .energy_only = true},
            &run, NULL);
    pthread_mutex_lock(&meter->ledger.figures_lock);
    return run;
}

void meter_mean(joules_meter *meter, const char *name, joules_mean *mean)
{
    /* A phase's mean is asked for after the phases, and should be of the same windows. */
    if (!name)
        ledger_try(meter);
    joules_result run = begin_query(meter);
    phase_of(meter, name ? names_find(&meter->names, name) : &meter->names.step, &run, mean);
    pthread_mutex_unlock(&meter->ledger.figures_lock);
    if (!name && !isnan(meter->run_units)) {
        mean->units = meter->run_units;
        mean->unit = names_unit(&meter->names, meter->unit);
        mean->energy_per_unit_j = run.complete ? run.energy_j / mean->units : NAN;
        mean->error_per_unit_j = run.complete ? run.error_j / mean->units : NAN;
    }
}

/* Of those that start together, the outer one is first. */
static int by_start(const void *left, const void *right)
{
    const joules_phase *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    if (a->duration_s != b->duration_s)
        return a->duration_s > b->duration_s ? -1 : 1;
    return strcmp(a->name, b->name);
}

int meter_phases(joules_meter *meter, joules_phase *phases, size_t capacity, size_t *count)
{
    const struct attribution *attribution = &meter->ledger.attribution;
    ledger_try(meter);
    joules_result run = begin_query(meter);
    joules_phase *all = calloc(attribution->account_count + 1, sizeof *all);
    *count = 0;
    for (size_t i = 0; all && i < attribution->account_count; i++) {
        const struct account *account = attribution->accounts[i];
        if (account->name != &meter->names.step && account->count > 0)
            all[(*count)++] = phase_of(meter, account->name, &run, &(joules_mean){0});
    }
    pthread_mutex_unlock(&meter->ledger.figures_lock);
    if (!all)
        return JOULES_ENOMEM;
    qsort(all, *count, sizeof *all, by_start);
    for (size_t i = 0; i < *count && i < capacity; i++)
        phases[i] = all[i];
    free(all);
    return 0;
}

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
    *summary = (joules_summary){.scope = meter->scope.names};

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
