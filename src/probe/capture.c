#include "probe/capture.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>

#define POWER_STEP_NS (2 * NS_PER_MS)
#define AVERAGE_STEP_NS (20 * NS_PER_MS)
#define DRAIN_STEP_NS (250 * NS_PER_MS)
#define UNDRAINED_NS (2 * NS_PER_S)   /* A buffer of 120 entries fills in 2.4 s. */
#define ZONE_STEP_NS (50 * NS_PER_US) /* RAPL moves every millisecond. */

const int probe_rates_hz[PROBE_RATES] = {1, 10, 100};

/* Shares of the duration. The losses are measured once for each route. */
static const double timing_share = 0.06, increments_share = 0.2, undrained_share = 0.07;
static const double loss_shares[PROBE_RATES] = {0.1, 0.04, 0.03};

/* One pass under way. */
struct running_pass {
    struct probe_capture *capture;
    struct probe_pass *pass;
    int64_t wall_offset_ns;
    int64_t next_average_ns, next_drain_ns, drain_step_ns;
};

const struct probe_series *probe_power(const struct probe_pass *pass)
{
    return pass->instant.count > 0 ? &pass->instant : &pass->average;
}

const char *probe_route_name(const struct port *port, size_t route)
{
    const char *const *routes = port->sensor->counter_routes;
    if (!routes)
        return route == 0 ? "read" : NULL;
    for (size_t i = 0; i < route; i++)
        if (!routes[i])
            return NULL;
    return route < PROBE_ROUTES ? routes[route] : NULL;
}

static int64_t now_ns(const struct running_pass *sweep)
{
    return sweep->capture->clock->time.now_ns();
}

static bool is_over(const struct running_pass *sweep)
{
    return sweep->capture->fault || sweep->capture->cancelled;
}

static int64_t share_ns(const struct running_pass *sweep, double share)
{
    return llround(share * (double)sweep->capture->duration_ns);
}

static void keep(struct running_pass *sweep, struct probe_series *series,
                 struct probe_reading reading)
{
    if (!series_append(series, reading))
        sweep->capture->fault = "memory ran out";
}

/* Until end_call(), the costs hold the clocks' values at the start. */
static struct probe_reading begin_call(const struct running_pass *sweep)
{
    int64_t cpu_ns = sweep->capture->clock->thread_cpu_ns();
    return (struct probe_reading){.cpu_ns = cpu_ns, .wall_ns = now_ns(sweep)};
}

static void end_call(struct running_pass *sweep, struct probe_series *series,
                     struct probe_reading call, enum read_status status)
{
    call.time_ns = now_ns(sweep);
    call.cpu_ns = sweep->capture->clock->thread_cpu_ns() - call.cpu_ns;
    call.wall_ns = call.time_ns - call.wall_ns;
    sweep->capture->heartbeat++;
    if (status == READ_LOST)
        sweep->capture->fault = "the device was lost";
    if (status == READ_OK)
        keep(sweep, series, call);
}

static void read_power(struct running_pass *sweep, enum power_domain domain,
                       struct probe_series *series)
{
    struct probe_reading call = begin_call(sweep);
    enum read_status status = port_power(sweep->capture->port, domain, &call.value);
    /* A waking laptop GPU's first reading can be absurd. */
    if (status == READ_OK && call.value > sweep->capture->port->channel.max_power_w)
        status = READ_FAILED;
    end_call(sweep, series, call, status);
}

static bool read_counter(struct running_pass *sweep, size_t route)
{
    const struct port *port = sweep->capture->port;
    uint64_t ticks = 0;
    struct probe_reading call = begin_call(sweep);
    enum read_status status = port_counter(port, route, &ticks);
    call.value = (double)ticks * port->channel.counter_unit_j;
    call.route = route;
    end_call(sweep, &sweep->pass->counter, call, status);
    return status != READ_UNSUPPORTED;
}

static void drain(struct running_pass *sweep)
{
    struct probe_capture *capture = sweep->capture;
    struct buffer_entry entries[BUFFER_CAPACITY];
    size_t count;
    struct probe_reading call = begin_call(sweep);
    enum read_status status =
        port_buffer(capture->port, capture->buffer_seen_wall_ns, entries, &count);
    call.value = count > 0 ? (double)(entries[count - 1].wall_ns - sweep->wall_offset_ns) : NAN;
    /* Drains in quick succession mostly find nothing, so they are left out of a drain's cost. */
    call.route = sweep->drain_step_ns == 0;
    end_call(sweep, &sweep->pass->drains, call, status);
    if (count > capture->buffer_size)
        capture->buffer_size = count; /* The first drain takes all that it holds. */
    for (size_t i = 0; i < count; i++) {
        keep(
            sweep, &sweep->pass->entries,
            (struct probe_reading){entries[i].wall_ns - sweep->wall_offset_ns, entries[i].power_w});
        capture->buffer_seen_wall_ns = entries[i].wall_ns;
    }
}

/* Follows every source but the counter: at least once, and until the given time. */
static void watch_until(struct running_pass *sweep, int64_t end_ns)
{
    struct probe_pass *pass = sweep->pass;
    do {
        int64_t round_ns = now_ns(sweep);
        read_power(sweep, POWER_INSTANT, &pass->instant);
        if (round_ns >= sweep->next_average_ns || pass->instant.count == 0) {
            read_power(sweep, POWER_AVERAGE, &pass->average);
            sweep->next_average_ns = round_ns + AVERAGE_STEP_NS;
        }
        if (round_ns >= sweep->next_drain_ns) {
            drain(sweep);
            sweep->next_drain_ns = round_ns + sweep->drain_step_ns;
        }
        sweep->capture->clock->sleep_until(min_ns(round_ns + POWER_STEP_NS, end_ns));
    } while (now_ns(sweep) < end_ns && !is_over(sweep));
}

/* Finds when power, buffer and counter update. False if there is no counter. */
static bool time_updates(struct running_pass *sweep)
{
    int64_t length_ns =
        max_ns(share_ns(sweep, timing_share), 7 * sweep->capture->port->channel.period_ns);
    sweep->capture->activity = "timing the power readings";
    bool has_counter = read_counter(sweep, 0);
    /* The buffer is drained at every round, because its clock shows in when entries arrive. */
    sweep->next_drain_ns = sweep->drain_step_ns = 0;
    watch_until(sweep, now_ns(sweep) + length_ns);
    sweep->drain_step_ns = DRAIN_STEP_NS;
    if (!has_counter)
        return false;

    sweep->capture->activity = "timing the counter";
    for (int64_t end_ns = now_ns(sweep) + length_ns; now_ns(sweep) < end_ns && !is_over(sweep);) {
        int64_t next_ns = now_ns(sweep) + POWER_STEP_NS;
        read_counter(sweep, 0);
        watch_until(sweep, next_ns);
    }
    return true;
}

/*
 * Reads the counter about every `step_ns`, or once per update if that is 0. The first and last
 * reads of the span fall midway between updates, so there is no doubt which update each shows; and
 * a pause before it keeps the last experiment's losses out of this one.
 */
static struct probe_span read_at_rate(struct running_pass *sweep, size_t route, int64_t step_ns,
                                      int64_t length_ns)
{
    struct probe_grid grid = series_grid(&sweep->pass->counter);
    if (isnan(grid.period_ns))
        grid = (struct probe_grid){(double)now_ns(sweep),
                                   (double)sweep->capture->port->channel.period_ns};

    /* Lengths below are in periods. The span is a whole number of them, and at least three. */
    double wanted_step = step_ns > 0 ? (double)step_ns / grid.period_ns : 1;
    bool several_per_period = wanted_step < 0.75;
    double stride = fmax(1, round(wanted_step));
    double strides = fmax(round((double)length_ns / grid.period_ns / stride), ceil(3 / stride));
    long steps = lround(several_per_period ? strides / wanted_step : strides);
    double step = strides * stride / (double)steps;
    double first = floor(grid_position(&grid, now_ns(sweep))) + 1.5;
    /* The first half period would otherwise go without its share of reads. */
    long lead_steps = several_per_period ? (long)(0.5 / step) : 0;

    struct probe_span span = {sweep->pass->counter.count};
    for (long i = -lead_steps; i <= steps && !is_over(sweep); i++) {
        int64_t due_ns = grid_time_ns(&grid, first + step * (double)i);
        /* Where calls are slower than the rate, reads are left out rather than piled up. */
        if (i != 0 && i != steps && due_ns < now_ns(sweep))
            continue;
        watch_until(sweep, due_ns);
        if (i == 0)
            span.first = sweep->pass->counter.count;
        if (!read_counter(sweep, route))
            break;
    }
    span.end = sweep->pass->counter.count;
    return span;
}

static void look_for_losses(struct running_pass *sweep)
{
    static const char *const activities[PROBE_RATES] = {"reading the counter at 1 Hz",
                                                        "reading the counter at 10 Hz",
                                                        "reading the counter at 100 Hz"};
    /* Fastest first: each fast experiment refines the grid on which the slow ones rely. */
    for (size_t rate = PROBE_RATES; rate-- > 0;) {
        int64_t step_ns = NS_PER_S / probe_rates_hz[rate];
        int64_t length_ns = share_ns(sweep, loss_shares[rate]);
        if (probe_rates_hz[rate] == 1 && length_ns < step_ns)
            continue;
        sweep->capture->activity = activities[rate];
        for (size_t route = 0; probe_route_name(sweep->capture->port, route); route++)
            sweep->pass->losses[route][rate] = read_at_rate(sweep, route, step_ns, length_ns);
    }
}

/* A framework can take many seconds to reach the GPU. */
static void await_load(struct running_pass *sweep)
{
    struct probe_capture *capture = sweep->capture;
    const struct probe_series *before = probe_power(&capture->passes[PASS_FIRST]);
    double idle_w = series_spread(before, INT64_MIN, INT64_MAX).mean;
    capture->activity = "waiting for the load";
    int64_t end_ns = now_ns(sweep) + 2 * capture->duration_ns;
    while (!isnan(idle_w) && now_ns(sweep) < end_ns && !capture->load_ended && !is_over(sweep)) {
        int64_t start_ns = now_ns(sweep);
        watch_until(sweep, start_ns + DRAIN_STEP_NS);
        /* Creating a context also wakes the board, so the rise must be larger than that one. */
        if (series_spread(probe_power(sweep->pass), start_ns, INT64_MAX).mean > 1.75 * idle_w)
            return;
    }
}

/* Shows whether entries go missing even when nothing drains them. */
static void leave_buffer(struct running_pass *sweep)
{
    struct probe_pass *pass = sweep->pass;
    sweep->capture->activity = "leaving the buffer unread";
    drain(sweep);
    pass->drained.end = pass->undrained.first = pass->entries.count;
    sweep->next_drain_ns = INT64_MAX;
    watch_until(sweep, now_ns(sweep) + min_ns(share_ns(sweep, undrained_share), UNDRAINED_NS));
    drain(sweep);
    pass->undrained.end = pass->entries.count;
}

static void probe_gpu(struct running_pass *sweep, int pass)
{
    struct probe_capture *capture = sweep->capture;
    if (pass == PASS_LOADED)
        await_load(sweep);
    /* Older entries may date from when the buffer was idle, and its pauses then are not gaps. */
    drain(sweep);
    sweep->pass->drained.first = sweep->pass->entries.count;
    bool has_counter = time_updates(sweep);
    if (has_counter && pass == PASS_FIRST)
        look_for_losses(sweep);
    bool last = pass == PASS_LOADED || !capture->has_load;
    if (last) {
        capture->activity = "comparing the sources";
        int64_t length_ns = share_ns(sweep, increments_share);
        if (has_counter)
            sweep->pass->increments = read_at_rate(sweep, 0, 0, length_ns);
        else
            watch_until(sweep, now_ns(sweep) + length_ns);
    }
    /* The sensor has yet to report the power at the end of the last experiment. */
    watch_until(sweep, now_ns(sweep) + capture->port->channel.period_ns);
    if (last && sweep->pass->entries.count > 0)
        leave_buffer(sweep);
    else
        drain(sweep);
}

static void probe_zone(struct running_pass *sweep)
{
    sweep->capture->activity = "timing the counter";
    int64_t end_ns = now_ns(sweep) + clamp_ns(share_ns(sweep, 0.02), NS_PER_S / 4, NS_PER_S);
    while (now_ns(sweep) < end_ns && !is_over(sweep) && read_counter(sweep, 0))
        sweep->capture->clock->sleep_until(now_ns(sweep) + ZONE_STEP_NS);
    if (sweep->capture->port->channel.sample_ns > 0) {
        sweep->capture->activity = "timing the power readings";
        watch_until(sweep, end_ns);
    }
}

void probe_capture_pass(struct probe_capture *capture, int pass)
{
    struct running_pass sweep = {capture, &capture->passes[pass], .drain_step_ns = DRAIN_STEP_NS};
    sweep.wall_offset_ns = capture->clock->time.wall_ns() - now_ns(&sweep);
    if (pass == PASS_FIRST)
        capture->start_ns = now_ns(&sweep);
    if (capture->port->channel.kind == JOULES_KIND_GPU && capture->port->channel.period_ns > 0)
        probe_gpu(&sweep, pass);
    else if (pass == PASS_FIRST)
        probe_zone(&sweep);
}

void probe_capture_free(struct probe_capture *capture)
{
    for (struct probe_pass *pass = capture->passes; pass < capture->passes + PROBE_PASSES; pass++) {
        free(pass->instant.at);
        free(pass->average.at);
        free(pass->counter.at);
        free(pass->entries.at);
        free(pass->drains.at);
    }
}
