/*
 * Tunes the power limit of simulated boards under a training loop, with a real meter and a virtual
 * clock, and prints a line of JSON at the end of each search. tuning_scenario.py supplies the
 * arguments.
 *
 *     virtual_tuning NAME VALUE...
 *
 * A step draws `power_w` for `step_s` at full speed. Its work varies at random by the share
 * `noise`, by `wander` over seconds, and with `units` by that share, which it then reports. Every
 * `pause_steps` steps the loop idles for 2 s. From `change_s` on, it draws `changed_w`.
 */
#include "base/duration.h"
#include "nvsim.h"
#include "trial/step_tally.h"
#include "virtual_meter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POLL_NS (20 * NS_PER_MS)
#define PAUSE_NS (2 * NS_PER_S)

static char **arguments;
static joules_meter *meter;
static unsigned short seed[3];
static struct step_tally tally;
static int64_t began_ns, acted_ns, paused_until_ns;
static double left_s, units, speed = 1, wander, lost_s;

static double setting(const char *name, double otherwise)
{
    for (char **at = arguments; *at; at++)
        if (strcmp(*at, name) == 0)
            return strtod(at[1], NULL);
    return otherwise;
}

static double bell(void)
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

static void begin_step(int64_t now_ns)
{
    double step_s = setting("step_s", 0.05), kept = exp(-step_s / 2);
    wander = kept * wander + sqrt(1 - kept * kept) * bell();
    units = exp(setting("units", 0) * bell());
    left_s = step_s * units * exp(setting("noise", 0) * bell() + setting("wander", 0) * wander);
    bool changed = seconds(now_ns - began_ns) > setting("change_s", INFINITY);
    nvsim_set_power(-1, setting(changed ? "changed_w" : "power_w", 600));
}

static int64_t act(int64_t now_ns)
{
    if (!began_ns)
        return NEVER;
    if (now_ns < paused_until_ns)
        return paused_until_ns;
    if (left_s > 0) {
        left_s -= speed * seconds(now_ns - acted_ns);
        lost_s += fmax(0, 1 - speed) * seconds(now_ns - acted_ns);
        if (left_s < 1e-8) {
            left_s = 0;
            step_tally_add(&tally, now_ns, units);
            if (fmod((double)tally.steps, setting("pause_steps", INFINITY)) == 0) {
                nvsim_set_idle(-1);
                return paused_until_ns = now_ns + PAUSE_NS;
            }
        }
    }
    if (left_s == 0)
        begin_step(now_ns);
    acted_ns = now_ns;
    speed = nvsim_speed(-1);
    return now_ns + (int64_t)ceil(left_s / speed * 1e9);
}

static void pass_poll(void)
{
    virtual_run(meter, virtual_clock.now_ns() + POLL_NS);
}

static struct limit_span measure_span(struct limit_order order)
{
    struct span_timer timer = {order, virtual_clock.now_ns()};
    struct limit_span span;
    while (!span_timer_poll(&timer, &tally, &span))
        pass_poll();
    int64_t end_ns = tally.end_ns;
    joules_result total;
    joules_meter_wait(meter, end_ns, JOULES_FOREVER);
    joules_meter_energy(meter, timer.start.end_ns, end_ns, &total, NULL);
    span.energy_j = total.energy_j;
    span.error_j = total.error_j;
    return span;
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    seed[0] = seed[1] = seed[2] = (unsigned short)(setting("seed", 0) * 40503);
    static const struct world world = {act, NULL, 100 * NS_PER_US};
    virtual_begin(&world);

    joules_config *config;
    joules_machine *machine;
    joules_range range;
    if (joules_config_new(&config) != 0 || joules_machine_open(NULL, &machine) != 0 ||
        joules_control_range(machine, 0, JOULES_CONTROL_POWER_LIMIT, &range) != 0)
        return 1;
    meter = virtual_open(config);
    struct limit_search *search =
        limit_search_new(range.low, range.high, setting("max_slowdown", INFINITY));
    began_ns = virtual_clock.now_ns();
    virtual_wake_world();

    double elapsed_s = 0;
    for (unsigned printed = 0; printed == 0 || elapsed_s < setting("duration_s", 0);) {
        struct limit_order order = limit_search_order(search);
        for (size_t i = 0; i < joules_machine_device_count(machine); i++)
            if (joules_control_set(machine, i, JOULES_CONTROL_POWER_LIMIT,
                                   (joules_range){order.limit_w, order.limit_w}) != 0)
                return 1;
        virtual_wake_world();
        struct limit_span span = measure_span(order);
        limit_search_tell(search, &span);
        elapsed_s = seconds(virtual_clock.now_ns() - began_ns);
        if (setting("verbose", 0) != 0)
            fprintf(stderr, "%6.2f s %4g W: %3g steps of %.5f s, %.4f J +/-%.2f%%\n", elapsed_s,
                    span.limit_w, span.steps, span.time_s / span.work, span.energy_j / span.work,
                    100 * span.error_j / span.energy_j);

        struct limit_choice choice = limit_search_choice(search);
        if (choice.searches > printed)
            printf("{\"limit_w\":%g,\"saving\":[%g,%g,%g],\"slowdown\":[%g,%g,%g],"
                   "\"settled_s\":%g,\"lost_s\":%g}\n",
                   choice.limit_w, choice.saving.low, choice.saving.value, choice.saving.high,
                   choice.slowdown.low, choice.slowdown.value, choice.slowdown.high, elapsed_s,
                   lost_s);
        printed = choice.searches;
    }

    meter_stop(meter);
    virtual_run(meter, NEVER);
    joules_meter_close(meter);
    joules_machine_close(machine);
    joules_config_free(config);
    free(search);
    return 0;
}
