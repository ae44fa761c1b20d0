#include "virtual_meter.h"

#include "base/duration.h"
#include "meter/ledger.h"
#include "nvsim.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct world *world;
static int64_t time_ns = 1000 * NS_PER_S, wall_offset_ns = 1800000000 * NS_PER_S;
static int64_t act_ns, starved_until_ns;
static double preempted_share, longest_preemption_ns;
static bool is_polling, is_acting;

static int64_t now_ns(void)
{
    return time_ns;
}

static int64_t wall_ns(void)
{
    return time_ns + wall_offset_ns;
}

/* Returns early if `wake` is signalled. */
static void pass(int64_t end_ns, struct wakeup *wake)
{
    unsigned seen = wake ? wakeup_count(wake) : 0;
    /* A driver call made by the world is another process's, and takes none of our time. */
    if (is_acting)
        return;
    while (act_ns <= end_ns) {
        time_ns = max_ns(time_ns, act_ns);
        is_acting = true;
        act_ns = world->act(time_ns);
        is_acting = false;
        if (wake && wakeup_count(wake) != seen)
            return;
    }
    time_ns = max_ns(time_ns, end_ns);
}

void virtual_pass(int64_t end_ns)
{
    pass(end_ns, NULL);
}

static void spend_ns(int64_t length_ns)
{
    virtual_pass(time_ns + length_ns);
}

static void maybe_preempt(void)
{
    static unsigned short seed[3] = {4, 5, 6};
    if (preempted_share == 0 || !is_polling || is_acting)
        return;
    /* The time and the share are mixed in, so that trials differ in which reads are hit. */
    seed[1] ^= (unsigned short)(time_ns / NS_PER_US + llround(preempted_share * 1e6));
    if (erand48(seed) >= preempted_share)
        return;
    spend_ns((int64_t)(erand48(seed) * longest_preemption_ns));
    is_polling = false;
    if (world->before_poll)
        world->before_poll();
    is_polling = true;
}

static int64_t preemptible_now_ns(void)
{
    maybe_preempt();
    int64_t read_ns = time_ns;
    maybe_preempt();
    return read_ns;
}

const struct clock virtual_clock = {preemptible_now_ns, wall_ns};

void virtual_preempt(double share, int64_t longest_ns)
{
    longest_preemption_ns = (double)longest_ns;
    preempted_share = share;
}

void virtual_begin(const struct world *given)
{
    world = given;
    nvsim_use_clock(now_ns, wall_ns, spend_ns);
    virtual_pass(time_ns);
}

void virtual_wake_world(void)
{
    act_ns = time_ns;
}

void virtual_starve(int64_t end_ns)
{
    starved_until_ns = end_ns;
}

void virtual_step_wall_clock(int64_t step_ns)
{
    wall_offset_ns += step_ns;
}

static int64_t poll_tracks(joules_meter *meter)
{
    int64_t due_ns = NEVER;
    if (world->before_poll)
        world->before_poll();
    is_polling = true;
    for (size_t i = 0; i < meter->all_track_count; i++)
        due_ns = min_ns(due_ns, track_poll(&meter->all_tracks[i]));
    is_polling = false;
    return due_ns;
}

static int64_t poll_watches(joules_meter *meter)
{
    int64_t due_ns = NEVER;
    for (size_t i = 0; i < meter->device_count; i++) {
        if (watch_due_ns(&meter->watches[i]) <= time_ns)
            watch_poll(&meter->watches[i]);
        due_ns = min_ns(due_ns, watch_due_ns(&meter->watches[i]));
    }
    return due_ns;
}

/* Does the work of the meter's threads until then, or until a stopped meter's tracks are done. */
static void drive(joules_meter *meter, int64_t end_ns)
{
    static unsigned short seed[3] = {1, 2, 3};
    if (meter->run.start_ns == NEVER) {
        poll_tracks(meter);
        return;
    }
    int64_t tick_ns = time_ns;
    while (time_ns < end_ns) {
        unsigned seen = wakeup_count(&meter->demand);
        int64_t due_ns = poll_tracks(meter), stop_ns = meter->run.stop_ns;
        due_ns = min_ns(due_ns, poll_watches(meter));
        bool overdue = end_ns == NEVER && time_ns - METER_STOP_WAIT_NS > stop_ns;
        if (stop_ns != NEVER && (due_ns == NEVER || overdue))
            return;
        if (time_ns >= tick_ns && stop_ns == NEVER)
            tick_ns = ledger_tick(meter);
        if (wakeup_count(&meter->demand) == seen)
            pass(min_ns(min_ns(due_ns, stop_ns == NEVER ? tick_ns : NEVER), end_ns),
                 &meter->demand);
        spend_ns((int64_t)(-log(1 - erand48(seed)) * (double)world->mean_delay_ns));
        virtual_pass(starved_until_ns);
    }
}

void virtual_configure(joules_config *config)
{
    config->settings.clock = &virtual_clock;
    config->settings.drive = drive;
}

joules_meter *virtual_open(joules_config *config)
{
    joules_meter *meter = NULL;
    virtual_configure(config);
    if (joules_meter_open(config, &meter) != 0) {
        fprintf(stderr, "%s\n", joules_last_error());
        _Exit(1);
    }
    return meter;
}

void virtual_run(joules_meter *meter, int64_t end_ns)
{
    drive(meter, end_ns);
    if (meter->run.stop_ns != NEVER && time_ns < end_ns)
        joules_meter_stop(meter);
}
