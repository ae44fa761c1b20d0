#include "trial/trial.h"

#include "base/duration.h"
#include "joules.h"
#include "trial/cooling.h"
#include "trial/findings.h"

#include <math.h>
#include <stdlib.h>

#define POLL_NS (100 * NS_PER_MS)
#define LONGEST_COOLDOWN_NS (300 * NS_PER_S)
#define CALIBRATION_S 0.2
#define MOST_ITERATIONS 1e12

/* With fewer, a spread that is small by luck would too often pass for precision. */
enum { LEAST_TRIALS = 5 };

struct trial_state {
    struct plan *plan;
    const struct rig *rig;
    struct cooling *coolings;
    double *temperatures_c;
    struct trial_progress progress;
    int64_t trial_began_ns;
    unsigned short seed[3];
};

const char *stage_name(enum stage stage)
{
    static const char *const names[] = {"calibrating", "cooling down", "measuring idle power",
                                        "warming up", "measuring"};
    return names[stage];
}

static int64_t now_ns(const struct trial_state *state)
{
    return state->rig->now_ns(state->rig->context);
}

/* What a trial takes by the plan, which says nothing of settling or of a command's length. */
static double planned_s(const struct plan *plan, const struct subject *subject)
{
    return seconds(subject->duration_ns + max_ns(subject->cooldown_ns, 0) + plan->warmup_ns) +
           (double)plan->warmup_iterations * subject->iteration_s;
}

static double time_left_s(const struct trial_state *state)
{
    const struct plan *plan = state->plan;
    const struct subject *end = plan->subjects + plan->subject_count;
    struct moments unplanned_s = {0};
    for (const struct subject *subject = plan->subjects; subject < end; subject++)
        if (subject->count > 0)
            moments_add(&unplanned_s, subject->trial_s - planned_s(plan, subject));

    double left_s = 0, current_s = 0;
    const struct subject *first =
        plan->subjects + (plan->interleaved ? 0 : state->progress.subject);
    for (const struct subject *subject = first; subject < end; subject++) {
        double each_s =
            subject->count > 0 ? subject->trial_s : planned_s(plan, subject) + unplanned_s.mean;
        left_s += each_s * (double)(plan->trials - subject->count);
        if (subject == plan->subjects + state->progress.subject)
            current_s = each_s;
    }
    /* Nothing says when a cooldown that has outlasted a whole trial will end. */
    double spent_s = seconds(now_ns(state) - state->trial_began_ns);
    bool overdue = state->progress.stage == STAGE_COOLING && spent_s > 1.5 * current_s + 1;
    return left_s > 0 && !overdue ? fmax(0, left_s - spent_s) : NAN;
}

static int announce(struct trial_state *state, enum stage stage)
{
    state->progress.stage = stage;
    state->progress.left_s = time_left_s(state);
    return state->rig->report(state->rig->context, &state->progress);
}

static int read_temperatures(struct trial_state *state, double *mean_c)
{
    const struct rig *rig = state->rig;
    int status = rig->read_temperatures(rig->context, state->temperatures_c);
    struct moments all = moments_of(state->temperatures_c, rig->thermometer_count);
    *mean_c = all.count > 0 ? all.mean : NAN;
    return status;
}

/* `*settled` is false only if the wait for the temperature timed out. */
static int cool_down(struct trial_state *state, int64_t duration_ns, bool *settled)
{
    const struct rig *rig = state->rig;
    bool fixed = duration_ns != UNTIL_SETTLED;
    int64_t end_ns = now_ns(state) + (fixed ? duration_ns : LONGEST_COOLDOWN_NS);
    for (;;) {
        int status = read_temperatures(state, &state->progress.temperature_c);
        int64_t time_ns = now_ns(state);
        *settled = true;
        for (size_t i = 0; !status && !fixed && i < rig->thermometer_count; i++) {
            if (!cooling_has_settled(&state->coolings[i], state->temperatures_c[i], time_ns))
                *settled = false;
            if (time_ns >= end_ns)
                cooling_give_up(&state->coolings[i]);
        }
        if (status || time_ns >= end_ns || (!fixed && *settled))
            return status;
        if ((status = announce(state, STAGE_COOLING)) ||
            (status = rig->rest(rig->context, min_ns(POLL_NS, end_ns - time_ns), false)))
            return status;
    }
}

static int run_unmeasured(struct trial_state *state, enum stage stage,
                          const struct subject *subject, uint64_t iterations, double *time_s)
{
    const struct rig *rig = state->rig;
    struct outcome outcome = {NAN, NAN, NAN, NAN, NAN};
    int status = 0;
    if (iterations > 0 && !(status = announce(state, stage)) &&
        !(status = rig->run(rig->context, subject->target, iterations, false)))
        status = rig->collect(rig->context, &outcome);
    if (time_s)
        *time_s = outcome.time_s;
    return status;
}

static uint64_t iterations_in(int64_t duration_ns, double iteration_s)
{
    /* The small subtraction keeps 0.3 s of 0.1 s iterations from rounding up to 4. */
    double count = ceil(seconds(duration_ns) / iteration_s - 1e-9);
    return duration_ns > 0 ? (uint64_t)fmin(fmax(count, 1), MOST_ITERATIONS) : 0;
}

static int calibrate(struct trial_state *state, struct subject *subject)
{
    const struct plan *plan = state->plan;
    /* A first call loads and compiles things. */
    uint64_t batch = plan->warmup_iterations > 0 ? plan->warmup_iterations : 1;
    int status = run_unmeasured(state, STAGE_CALIBRATING, subject, batch, NULL);

    /* Later calls may do so too, so the faster of two batches counts. */
    bool given = plan->calibration_iterations > 0;
    batch = given ? plan->calibration_iterations : 1;
    subject->iteration_s = INFINITY;
    for (int wanted = given ? 1 : 2; !status && wanted > 0;) {
        double time_s;
        status = run_unmeasured(state, STAGE_CALIBRATING, subject, batch, &time_s);
        if (given || time_s >= fmin(CALIBRATION_S, seconds(subject->duration_ns)) ||
            (double)batch > MOST_ITERATIONS) {
            subject->iteration_s = fmin(subject->iteration_s, time_s / (double)batch);
            wanted--;
        } else {
            batch *= 2;
        }
    }
    return status;
}

static int count_iterations(struct trial_state *state)
{
    struct plan *plan = state->plan;
    int status = 0;
    for (size_t i = 0; !status && i < plan->subject_count; i++) {
        struct subject *subject = &plan->subjects[i];
        subject->iterations = 1;
        if (subject->duration_ns == 0)
            continue;
        if (subject->iteration_s == 0 && i > 0 && subject[-1].target == subject->target)
            subject->iteration_s = subject[-1].iteration_s;
        if (subject->iteration_s == 0)
            status = calibrate(state, subject);
        subject->iterations = iterations_in(subject->duration_ns, subject->iteration_s);
    }
    return status;
}

/* After calibration, because a GPU idles higher once a program has set it up. */
static int measure_idle(struct trial_state *state)
{
    struct plan *plan = state->plan;
    const struct rig *rig = state->rig;
    struct outcome idle = {NAN, NAN, NAN, NAN, NAN};
    int status = 0;
    bool settled;
    if (plan->idle_ns > 0 &&
        !(status = cool_down(state, plan->subjects[0].cooldown_ns, &settled)) &&
        !(status = announce(state, STAGE_IDLING)) &&
        !(status = rig->rest(rig->context, plan->idle_ns, true)))
        status = rig->collect(rig->context, &idle);
    plan->idle_power_w = idle.energy_j / idle.time_s;
    plan->idle_error_w = idle.error_j / idle.time_s;
    return status;
}

/* Of every subject that is compared; in a sweep, of the longest. */
static int run_warmup_trials(struct trial_state *state)
{
    const struct plan *plan = state->plan;
    size_t first = 0;
    for (size_t i = 0; !plan->interleaved && i < plan->subject_count; i++)
        if (plan->subjects[i].duration_ns > plan->subjects[first].duration_ns)
            first = i;
    size_t count = plan->interleaved ? plan->subject_count : 1;

    int status = 0;
    for (size_t turn = 0; !status && turn < count * plan->warmup_trials; turn++) {
        const struct subject *subject = &plan->subjects[first + turn % count];
        state->progress.subject = turn % count;
        state->trial_began_ns = now_ns(state);
        status = run_unmeasured(state, STAGE_WARMING, subject, subject->iterations, NULL);
        state->progress.done++;
    }
    return status;
}

static void keep(const struct plan *plan, struct subject *subject, const struct outcome *outcome,
                 double cooldown_s)
{
    double iterations = (double)subject->iterations;
    double units = subject->units > 0 ? subject->units * iterations : NAN;
    const double values[QUANTITY_COUNT] = {
        [ENERGY_J] = outcome->energy_j / iterations,
        [TIME_S] = outcome->time_s / iterations,
        [POWER_W] = outcome->energy_j / outcome->time_s,
        [ERROR_J] = outcome->error_j / iterations,
        [ABOVE_IDLE_J] = (outcome->energy_j - plan->idle_power_w * outcome->time_s) / iterations,
        [BEFORE_C] = outcome->before_c,
        [AFTER_C] = outcome->after_c,
        [COOLDOWN_S] = cooldown_s,
        [UNIT_ENERGY_J] = outcome->energy_j / units,
        [UNIT_TIME_S] = outcome->time_s / units,
    };
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        subject->values[quantity][subject->count] = values[quantity];
    subject->count++;
}

static int run_trial(struct trial_state *state, size_t index)
{
    const struct plan *plan = state->plan;
    const struct rig *rig = state->rig;
    struct subject *subject = &plan->subjects[index];
    state->progress.subject = index;
    state->trial_began_ns = now_ns(state);

    bool settled;
    int status = cool_down(state, subject->cooldown_ns, &settled);
    double cooldown_s = seconds(now_ns(state) - state->trial_began_ns);

    /*
     * The last trial ended on a sensor's update. Without a random pause this one would keep step
     * with the sensor too, and a sampling error would repeat instead of showing in the spread.
     */
    int64_t pause_ns = (int64_t)(erand48(state->seed) * POLL_NS);
    uint64_t warmup = plan->warmup_iterations > 0
                          ? plan->warmup_iterations
                          : iterations_in(plan->warmup_ns, subject->iteration_s);
    struct outcome outcome = {NAN, NAN, NAN, NAN, NAN};
    if (status || (status = rig->rest(rig->context, pause_ns, false)) ||
        (status = run_unmeasured(state, STAGE_WARMING, subject, warmup, NULL)) ||
        (status = announce(state, STAGE_MEASURING)) ||
        (status = read_temperatures(state, &outcome.before_c)) ||
        (status = rig->run(rig->context, subject->target, subject->iterations, true)) ||
        (status = read_temperatures(state, &outcome.after_c)) ||
        (status = rig->collect(rig->context, &outcome)))
        return status;

    keep(plan, subject, &outcome, cooldown_s);
    subject->unsettled += !settled;
    /* The mean of all but the first, which may have needed no cooldown. */
    double trial_s = seconds(now_ns(state) - state->trial_began_ns);
    subject->trial_s += (trial_s - subject->trial_s) / fmax(1, (double)subject->count - 1);
    state->progress.done++;
    return 0;
}

/* Each round starts one subject later, so that none always follows the same one or comes last. */
static int run_rounds(struct trial_state *state, size_t first, size_t count)
{
    const struct plan *plan = state->plan;
    for (size_t round = 0; round < plan->trials; round++) {
        bool precise = round >= LEAST_TRIALS && plan->precision > 0;
        for (size_t i = 0; precise && i < count; i++)
            precise = precision_of(&plan->subjects[first + i]) <= plan->precision;
        if (precise) {
            state->progress.total -= count * (plan->trials - round);
            break;
        }
        for (size_t turn = 0; turn < count; turn++) {
            size_t place = round / count % 2 == 0 ? turn : count - turn;
            int status = run_trial(state, first + (round + place) % count);
            if (status)
                return status;
        }
    }
    return 0;
}

static int run_plan(struct trial_state *state)
{
    const struct plan *plan = state->plan;
    int status = 0;
    bool settled;
    /* Before anything runs, so that the temperature at rest is known. */
    if (plan->trials > 0 && plan->subjects[0].cooldown_ns == UNTIL_SETTLED)
        status = cool_down(state, UNTIL_SETTLED, &settled);
    if (status || (status = count_iterations(state)) || plan->trials == 0 ||
        (status = measure_idle(state)) || (status = run_warmup_trials(state)))
        return status;

    size_t together = plan->interleaved ? plan->subject_count : 1;
    for (size_t first = 0; !status && first < plan->subject_count; first += together)
        status = run_rounds(state, first, together);
    return status;
}

int trials_run(struct plan *plan, const struct rig *rig)
{
    size_t warmups = plan->warmup_trials * (plan->interleaved ? plan->subject_count : 1);
    struct trial_state state = {
        .plan = plan,
        .rig = rig,
        .coolings = calloc(rig->thermometer_count + 1, sizeof(struct cooling)),
        .temperatures_c = calloc(rig->thermometer_count + 1, sizeof(double)),
        .progress = {.total = warmups + plan->trials * plan->subject_count, .temperature_c = NAN},
        .trial_began_ns = rig->now_ns(rig->context),
        .seed = {0x6a6f, 0x756c, 0x6573},
    };
    plan->idle_power_w = plan->idle_error_w = NAN;

    bool allocated = state.coolings && state.temperatures_c;
    for (size_t i = 0; allocated && i < plan->subject_count; i++) {
        double *block = calloc(QUANTITY_COUNT * plan->trials + 1, sizeof *block);
        allocated = block;
        for (int quantity = 0; block && quantity < QUANTITY_COUNT; quantity++)
            plan->subjects[i].values[quantity] = block + quantity * plan->trials;
    }
    int status = allocated ? run_plan(&state) : JOULES_ENOMEM;
    free(state.coolings);
    free(state.temperatures_c);
    return status;
}

void trials_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->subject_count; i++)
        free(plan->subjects[i].values[0]);
}
