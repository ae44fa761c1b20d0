/* The phases as users see them: each name's account, corrected by the fits of all the devices. */
#include "analysis/fit.h"
#include "base/duration.h"
#include "meter/meter.h"

#include <math.h>

/* A phase is separable if its bound is within this part of its time at the run's mean power. */
#define SEPARABLE_PART 0.25

static joules_phase describe(const struct name *name, const struct correction *correction,
                             const joules_result *run)
{
    const struct account *account = &name->account;
    double duration_s = seconds(account->duration_ns);
    joules_phase phase = {name->text, account->count, duration_s, NAN, NAN, account->start_ns};
    phase.complete = !account->incomplete;
    if (!account->measured)
        return phase;

    phase.energy_j = account->energy_j;
    phase.error_j = account->error_j;
    phase.fitted = correction && correction->blurred_j > 0;
    double allowed_j = SEPARABLE_PART * fmax(run->avg_power_w * duration_s, account->energy_j);
    if (phase.fitted) {
        /* Time that the fit never saw keeps its share of the plain bound. */
        double unseen =
            fmin(1, (double)account->unswept_ns / (double)max_ns(1, account->duration_ns));
        double rest_j = unseen * account->error_j + Z95 * sqrt(correction->variance_j2);
        phase.energy_j = fmax(0, phase.energy_j + correction->energy_j);
        double fit_j = fmin(correction->error_j, correction->blurred_j);
        phase.separable = fit_j + rest_j <= allowed_j;
        /* The fit only divides up the curve, so an error in the curve's level stays. */
        if (run->energy_j > 0)
            rest_j = fmax(rest_j, run->error_j * phase.energy_j / run->energy_j);
        phase.error_j = rest_j + (phase.separable ? fit_j : correction->blurred_j);
    } else {
        phase.separable = phase.error_j <= allowed_j;
    }
    return phase;
}

int joules_meter_phases(joules_meter *meter, joules_phase *phases, size_t capacity, size_t *count)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    const struct sweep *sweep = &meter->ledger.sweep;
    struct correction corrections[TIMELINE_NAME_LIMIT] = {{0}};
    joules_result run;
    measure(meter, &(struct span){meter->run.start_ns, meter_now_ns(meter)}, &run, NULL);

    pthread_mutex_lock(&meter->ledger.lock);
    ledger_catch_up(meter);
    int error = 0;
    for (size_t i = 0; i < sweep->fit_count && capacity > 0; i++)
        if (sweep->fits[i] && !fit_solve(sweep->fits[i], &sweep->timeline, corrections))
            error = JOULES_ENOMEM;

    *count = 0;
    for (size_t i = 0; i < sweep->named_count; i++) {
        const struct name *name = sweep->named[i];
        if (name == &meter->names.step || name->account.count == 0)
            continue;
        if (*count < capacity)
            phases[*count] = describe(name, sweep->unfit ? NULL : &corrections[i], &run);
        ++*count;
    }
    pthread_mutex_unlock(&meter->ledger.lock);
    return error;
}
