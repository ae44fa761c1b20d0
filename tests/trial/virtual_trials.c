/*
 * Runs the library's trials with a real meter, on simulated boards and a virtual clock, and prints
 * the findings beside the truth as JSON. trial_scenario.py supplies the arguments.
 *
 *     virtual_trials NAME VALUE... WATTS...
 *
 * Each WATTS is a target. Its iterations take `iteration_s`, and each run of them varies at random
 * by the share `noise`, in length and in power.
 */
#include "base/duration.h"
#include "base/json.h"
#include "nvsim.h"
#include "trial/findings.h"
#include "trial/trial.h"
#include "virtual_meter.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TARGETS = 8, MOST_RUNS = 1000 };

static char **arguments;
static joules_meter *meter;
static joules_machine *machine;
static joules_window *window;
static unsigned short seed[3];
static int64_t start_ns, end_ns, busy_until_ns = NEVER;
static size_t measured_runs;
static struct {
    double power_w, true_j[MOST_RUNS];
    size_t count;
} targets[MOST_TARGETS];
static struct text out, order, forecasts;
static int64_t coolings_with_no_time_left;

static double setting(const char *name, double otherwise)
{
    for (char **at = arguments; *at; at++)
        if (strcmp(*at, name) == 0)
            return strtod(at[1], NULL);
    return otherwise;
}

static int64_t setting_ns(const char *name, double otherwise_s)
{
    double time_s = setting(name, otherwise_s);
    return time_s < 0 ? UNTIL_SETTLED : (int64_t)(time_s * 1e9);
}

static double varied(double value)
{
    double bell = sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
    return value * (1 + setting("noise", 0) * bell);
}

/* The work ends on time even while the meter is in a driver call. */
static int64_t act(int64_t time_ns)
{
    if (time_ns >= busy_until_ns) {
        nvsim_set_idle(-1);
        joules_window_end(window);
        busy_until_ns = NEVER;
    }
    return busy_until_ns;
}

static int64_t now_ns(void *context)
{
    (void)context;
    return virtual_clock.now_ns();
}

static int read_temperatures(void *context, double *temperatures_c)
{
    (void)context;
    for (size_t i = 0; i < joules_machine_device_count(machine); i++) {
        if (joules_machine_temperature(machine, i, &temperatures_c[i]) != 0)
            temperatures_c[i] = NAN;
        temperatures_c[i] += round(setting("flicker_c", 0) * (2 * erand48(seed) - 1));
    }
    return 0;
}

static void pass(int64_t duration_ns, bool measured)
{
    joules_window_release(window);
    window = NULL;
    if (measured)
        joules_window_begin(meter, "trial", &window);
    start_ns = now_ns(NULL);
    busy_until_ns = end_ns = start_ns + duration_ns;
    virtual_wake_world();
    virtual_run(meter, end_ns);
}

static int rest(void *context, int64_t duration_ns, bool measured)
{
    (void)context;
    pass(duration_ns, measured);
    return 0;
}

static int run(void *context, size_t target, uint64_t iterations, bool measured)
{
    (void)context;
    double length_s = varied(setting("iteration_s", 0.05) * (double)iterations);
    if (measured) {
        length_s *= 1 + setting("drift", 0) * (double)measured_runs;
        length_s *= setting("slow_run", -1) == (double)measured_runs++ ? 1.3 : 1;
        text_printf(&order, "%zu", target);
    }
    nvsim_set_power((int)setting("gpu", -1), varied(targets[target].power_w));
    pass((int64_t)(length_s * 1e9), measured);
    if (measured)
        targets[target].true_j[targets[target].count++ % MOST_RUNS] =
            (nvsim_true_energy_j(-1, end_ns) - nvsim_true_energy_j(-1, start_ns)) /
            (double)iterations;
    return 0;
}

static int collect(void *context, struct outcome *outcome)
{
    (void)context;
    joules_result total = {NAN, NAN};
    while (window && joules_window_wait(window, 0, NULL, NULL) == JOULES_ETIMEDOUT)
        virtual_run(meter, now_ns(NULL) + 5 * NS_PER_MS);
    joules_window_plain(window, &total, NULL);
    outcome->time_s = seconds(end_ns - start_ns);
    outcome->energy_j = total.energy_j;
    outcome->error_j = total.error_j;
    return 0;
}

/* Notes when, as each window opens, the trials are expected to end. */
static int report(void *context, const struct trial_progress *progress)
{
    if (progress->stage == STAGE_MEASURING)
        json_float(&forecasts, NULL, seconds(now_ns(context)) + progress->left_s);
    coolings_with_no_time_left += progress->stage == STAGE_COOLING && progress->left_s == 0;
    return 0;
}

static void add_values(const char *key, const double *values, size_t count)
{
    json_begin_array(&out, key);
    for (size_t i = 0; i < count; i++)
        json_float(&out, NULL, values[i]);
    json_end_array(&out);
}

static void add_subject(const struct plan *plan, const struct subject *subject)
{
    json_begin_object(&out, NULL);
    json_int(&out, "iterations", (int64_t)subject->iterations);
    add_values("true_j", targets[subject->target].true_j, subject->count);
    add_values("energy_j", subject->values[ENERGY_J], subject->count);
    add_values("before_c", subject->values[BEFORE_C], subject->count);
    add_values("cooldown_s", subject->values[COOLDOWN_S], subject->count);
    json_float(&out, "margin_j", estimate_of(subject, ENERGY_J).margin);
    json_float(&out, "above_idle_j", estimate_above_idle(plan, subject).mean);
    struct contrast contrast =
        contrast_subjects(plan->subjects, subject, ENERGY_J, plan->subject_count - 1);
    add_values("ratio", (double[]){contrast.ratio_low, contrast.ratio, contrast.ratio_high}, 3);
    json_bool(&out, "significant", contrast.significant);
    json_bool(&out, "stable", is_stable(plan, subject, 0.01));
    json_begin_array(&out, "doubts");
    for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        struct text text = {0};
        if (doubt_add(&text, doubt, plan, subject))
            json_text(&out, NULL, text_string(&text));
        text_free(&text);
    }
    json_end_array(&out);
    json_end_object(&out);
}

static void print_findings(const struct plan *plan, int64_t began_ns)
{
    json_begin_object(&out, NULL);
    json_float(&out, "began_s", seconds(began_ns));
    json_float(&out, "ended_s", seconds(now_ns(NULL)));
    json_float(&out, "idle_power_w", plan->idle_power_w);
    json_text(&out, "order", text_string(&order));
    text_printf(&out, ",\"forecasts_s\":%s]", text_string(&forecasts));
    json_int(&out, "coolings_with_no_time_left", coolings_with_no_time_left);
    json_begin_array(&out, "subjects");
    for (size_t i = 0; i < plan->subject_count; i++)
        add_subject(plan, &plan->subjects[i]);
    json_end_array(&out);
    json_end_object(&out);
    puts(text_string(&out));
}

int main(int argc, char **argv)
{
    arguments = argv;
    seed[0] = seed[1] = seed[2] = (unsigned short)(setting("seed", 0) * 40503);
    struct subject subjects[MOST_TARGETS];
    struct plan plan = {
        subjects,
        .interleaved = setting("interleaved", 1) != 0,
        .trials = (size_t)setting("trials", 10),
        .precision = setting("precision", 0),
        .warmup_trials = (size_t)setting("warmup_trials", 0),
        .warmup_ns = setting_ns("warmup_s", 0),
        .idle_ns = setting_ns("idle_s", 0),
    };
    int first = 1;
    while (first < argc && !isdigit((unsigned char)*argv[first]))
        first += 2;
    for (size_t i = 0; first + (int)i < argc && i < MOST_TARGETS; plan.subject_count = ++i) {
        targets[i].power_w = strtod(argv[first + i], NULL);
        subjects[i] =
            (struct subject){i, setting_ns("duration_s", 0), setting_ns("cooldown_s", -1)};
    }

    static const struct world world = {act, NULL, 100 * NS_PER_US};
    virtual_begin(&world);
    nvsim_set_power(-1, 650);
    virtual_pass(now_ns(NULL) + setting_ns("preheat_s", 0));
    nvsim_set_idle(-1);

    joules_config *config;
    if (joules_config_new(&config) != 0 || joules_machine_open(NULL, &machine) != 0)
        return 1;
    meter = virtual_open(config);
    text_add(&forecasts, "[");
    const struct rig rig = {
        NULL,  joules_machine_device_count(machine), now_ns, read_temperatures, rest, run, collect,
        report};
    int64_t began_ns = now_ns(NULL);
    int status = trials_run(&plan, &rig);
    print_findings(&plan, began_ns);

    joules_window_release(window);
    meter_stop(meter);
    virtual_run(meter, NEVER);
    joules_meter_close(meter);
    trials_free(&plan);
    joules_machine_close(machine);
    joules_config_free(config);
    return status;
}
