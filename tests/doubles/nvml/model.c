#include "model.h"

#include "clock.h"
#include "random.h"

#include <math.h>

static const int64_t average_window_ns = 1000000000;
static const double idle_c = 32;

/* Reads that come faster than their loss cannot take everything: an RTX 4090 at 100 Hz. */
static const double most_lost_share = 0.756;

static int64_t phase_ns(uint64_t key, enum stream stream, int64_t period_ns)
{
    return (int64_t)(random_bits(key, stream) % (uint64_t)period_ns);
}

void model_init(struct gpu *gpu, const struct config *config, int index, struct state *state)
{
    const struct board *board = &config->boards[index];
    uint64_t key = random_bits(random_bits(0, config->seed), index);
    gpu->board = board;
    gpu->state = state;
    gpu->key = key;
    gpu->noise_w = config->noise_w;
    gpu->updates = (struct grid){
        .origin_ns = state->epoch_ns + phase_ns(key, STREAM_PHASE, board->period_ns),
        .period_ns = board->period_ns,
        .jitter_ns = config->jitter_ns,
        .wander_ns = board->wander_ns,
        .jitter_key = random_bits(key, STREAM_JITTER),
        .wander_key = random_bits(key, STREAM_WANDER),
    };
    gpu->counter_updates = gpu->updates;
    gpu->counter_updates.origin_ns += board->counter_offset_ns;
    gpu->counter_updates.period_ns = board->counter_period_ns;
    gpu->entries = (struct grid){
        .origin_ns = state->epoch_ns + phase_ns(key, STREAM_ENTRY_PHASE, board->buffer_period_ns),
        .period_ns = board->buffer_period_ns,
        .jitter_ns = board->buffer_jitter_ns,
        .jitter_key = random_bits(key, STREAM_ENTRY_JITTER),
    };
}

int64_t model_time_ns(const struct gpu *gpu)
{
    return gpu->state->fault == FAULT_FROZEN ? gpu->state->frozen_ns : clock_now_ns();
}

int64_t model_replay_ns(const struct gpu *gpu, int64_t time_ns)
{
    int64_t zero_ns = gpu->state->replay_zero_ns;
    return zero_ns == NEVER_NS ? 0 : time_ns - zero_ns;
}

static double replayed(const struct gpu *gpu, enum source source, int64_t time_ns)
{
    return series_value_at(&gpu->replay->series[source], model_replay_ns(gpu, time_ns));
}

double model_true_energy_j(const struct gpu *gpu, int64_t time_ns)
{
    if (!gpu->replay) {
        struct moment moment = history_at(&gpu->state->history, time_ns);
        return moment.steady.energy_j + moment.transient.extra_j;
    }
    if (!gpu->board->meter[0] || gpu->state->replay_zero_ns == NEVER_NS)
        return NAN;
    return series_integral_at(&gpu->replay->meter, model_replay_ns(gpu, time_ns));
}

static struct truth steady_at(const struct gpu *gpu, int64_t time_ns)
{
    return history_at(&gpu->state->history, time_ns).steady;
}

bool model_busy(const struct gpu *gpu, int64_t time_ns)
{
    return steady_at(gpu, time_ns).load_w > gpu->board->idle_w;
}

bool model_stuck(const struct gpu *gpu, int64_t time_ns)
{
    return time_ns > gpu->state->stuck_ns && time_ns < gpu->state->unstuck_ns;
}

/* The history may have moved on, as it does during a long freeze. */
static double known_w(const struct gpu *gpu, double power_w)
{
    if (!isnan(power_w))
        return power_w;
    if (gpu->state->fault == FAULT_FROZEN)
        return gpu->state->frozen_w;
    struct truth now = steady_at(gpu, clock_now_ns());
    return heat_power_w(&gpu->state->history.heat, &now);
}

static double true_mean_w(const struct gpu *gpu, int64_t end_ns, int64_t window_ns)
{
    double energy_j =
        model_true_energy_j(gpu, end_ns) - model_true_energy_j(gpu, end_ns - window_ns);
    return known_w(gpu, energy_j * 1e9 / window_ns);
}

static double filtered_w(const struct gpu *gpu, enum filter filter, int64_t time_ns)
{
    const struct history *history = &gpu->state->history;
    struct moment moment = history_at(history, time_ns);
    return known_w(gpu, heat_power_w(&history->heat, &moment.steady) +
                            moment.transient.filtered_w[filter]);
}

static double noise_w(const struct gpu *gpu, enum stream stream, int64_t tick, int64_t time_ns)
{
    double idle_noise = gpu->board->idle_noise;
    double share = idle_noise == 1 || model_busy(gpu, time_ns) ? 1 : idle_noise;
    return share * gpu->noise_w * random_bell(random_bits(gpu->key, stream), tick);
}

double model_sense_w(const struct gpu *gpu, enum filter sensor, int64_t tick, int64_t time_ns)
{
    const struct board *board = gpu->board;
    bool instant = sensor == FILTER_INSTANT;
    double seen_w =
        gpu->state->history.dynamics.filter_s[sensor] > 0
            ? filtered_w(gpu, sensor, time_ns)
            : true_mean_w(gpu, time_ns, instant ? board->window_ns : board->buffer_window_ns);
    enum stream stream = instant ? STREAM_INSTANT_NOISE : STREAM_ENTRY_NOISE;
    double power_w = board->gain * seen_w + noise_w(gpu, stream, tick, time_ns);
    return board->quantum_w > 0 ? board->quantum_w * round(power_w / board->quantum_w) : power_w;
}

double model_power_w(const struct gpu *gpu, enum source source, int64_t time_ns)
{
    if (model_stuck(gpu, time_ns))
        return gpu->state->stuck_w[source];
    if (gpu->replay)
        return replayed(gpu, source, time_ns);

    const struct board *board = gpu->board;
    int64_t tick = grid_last_tick(&gpu->updates, time_ns);
    int64_t end_ns = grid_tick_ns(&gpu->updates, tick) - board->lag_ns;
    if (source == SOURCE_INSTANT || (source == SOURCE_USAGE && board->usage_instant))
        return model_sense_w(gpu, FILTER_INSTANT, tick, end_ns);
    /* Averaging some ten readings leaves a third of their noise. */
    return board->gain * true_mean_w(gpu, end_ns, average_window_ns) +
           noise_w(gpu, STREAM_AVERAGE_NOISE, tick, end_ns) / 3;
}

static int64_t last_update_ns(const struct grid *grid, int64_t time_ns)
{
    return grid_tick_ns(grid, grid_last_tick(grid, time_ns));
}

double model_load_w(const struct gpu *gpu, int64_t time_ns)
{
    int64_t end_ns = last_update_ns(&gpu->updates, time_ns), period_ns = gpu->updates.period_ns;
    double energy_j = steady_at(gpu, end_ns).energy_j - steady_at(gpu, end_ns - period_ns).energy_j;
    return known_w(gpu, energy_j * 1e9 / period_ns);
}

static double excess_c(const struct gpu *gpu, int64_t time_ns)
{
    double excess = gpu->board->heat ? steady_at(gpu, time_ns).excess_c : 0;
    return isnan(excess) ? 0 : excess;
}

unsigned model_utilisation_pct(const struct gpu *gpu, int64_t time_ns)
{
    if (gpu->replay && gpu->replay->series[SOURCE_UTILISATION].count > 0)
        return (unsigned)fmin(100, replayed(gpu, SOURCE_UTILISATION, time_ns));
    const struct board *board = gpu->board;
    double range_w = fmax(board->limit_w - board->idle_w, 50);
    /* A hot board at rest draws more than its idle power, yet runs nothing. */
    double leakage = 1 + board->leak_pct_per_c / 100 * excess_c(gpu, time_ns);
    double share = (model_load_w(gpu, time_ns) / leakage - board->idle_w) / range_w;
    return (unsigned)lround(100 * fmin(1, fmax(0, share)));
}

double model_temperature_c(const struct gpu *gpu, int64_t time_ns)
{
    if (gpu->board->heat)
        return idle_c + excess_c(gpu, time_ns);
    return idle_c + floor(model_utilisation_pct(gpu, time_ns) * 2 / 5.0);
}

/* The curve's time and power under the limit in force, as shares of those under the highest. */
static struct limit_point curve_shares(const struct gpu *gpu)
{
    const struct limit_point *high = gpu->board->curve, *top = high + gpu->board->curve_count - 1;
    double limit_w = gpu->state->limit_mw > 0 ? gpu->state->limit_mw / 1e3 : top->limit_w;
    while (high < top && high->limit_w < limit_w)
        high++;
    const struct limit_point *low = high > gpu->board->curve ? high - 1 : high;
    double part = low == high ? 0 : (limit_w - low->limit_w) / (high->limit_w - low->limit_w);
    return (struct limit_point){limit_w, (low->time + part * (high->time - low->time)) / top->time,
                                (low->power_w + part * (high->power_w - low->power_w)) /
                                    top->power_w};
}

/*
 * The first watts that a limit takes away cost little time, since the voltage falls with the clock.
 * Once the voltage is at its lowest, they cost more time than they save power.
 */
double model_speed(const struct gpu *gpu, int64_t time_ns)
{
    if (gpu->board->curve_count > 0)
        return 1 / curve_shares(gpu).time;
    struct truth now = steady_at(gpu, time_ns);
    double cut = fmax(0, 1 - now.limit_w / heat_wanted_w(&gpu->state->history.heat, &now));
    return 1 / (1 + 0.2 * cut + 8 * pow(cut, 4));
}

void model_change(const struct gpu *gpu, int64_t time_ns, double load_w, double limit_w)
{
    state_lock(gpu->state);
    /* A measured curve says what the board draws, which may even be more than the limit. */
    if (gpu->board->curve_count > 0) {
        if (!isnan(load_w))
            gpu->state->asked_w = load_w;
        load_w = gpu->state->asked_w;
        load_w *= load_w > gpu->board->idle_w ? curve_shares(gpu).power_w : 1;
        limit_w = NAN;
    }
    history_append(&gpu->state->history, time_ns, load_w, limit_w);
    state_unlock(gpu->state);
}

/* What a counter that is never reset or read would hold. */
static double counted_j(const struct gpu *gpu, int64_t time_ns)
{
    const struct board *board = gpu->board;
    double cpu_j = board->cpu_w * (time_ns - gpu->state->epoch_ns) * 1e-9;
    return board->gain * board->counter_gain * (model_true_energy_j(gpu, time_ns) + cpu_j);
}

static void lose_energy(const struct gpu *gpu, struct counter *counter, int64_t time_ns)
{
    int64_t loss_ns = gpu->board->counter_loss_ns;
    if (loss_ns == 0 || time_ns <= counter->read_ns)
        return;
    if (counter->read_ns != NEVER_NS)
        loss_ns = (int64_t)fmin(loss_ns, most_lost_share * (time_ns - counter->read_ns));
    counter->zero_j += fmax(0, counted_j(gpu, time_ns) - counted_j(gpu, time_ns - loss_ns));
    counter->read_ns = time_ns;
}

static bool counter_is_recorded(const struct gpu *gpu)
{
    return gpu->replay && !gpu->replay->meter_counts;
}

double model_read_counter_j(const struct gpu *gpu, int64_t time_ns)
{
    struct counter *counter = &gpu->state->counter;
    int64_t update_ns = last_update_ns(&gpu->counter_updates, time_ns);

    state_lock(gpu->state);
    if (counter_is_recorded(gpu)) {
        counter->shown_j =
            fmax(0, replayed(gpu, SOURCE_COUNTER, time_ns) - fmax(0, counter->zero_j));
    } else {
        /* The value is held between updates, so a read's loss shows at the next one. */
        if (update_ns > counter->update_ns) {
            counter->shown_j = fmax(counter->shown_j, counted_j(gpu, update_ns) - counter->zero_j);
            counter->update_ns = update_ns;
        }
        lose_energy(gpu, counter, time_ns);
    }
    double shown_j = counter->shown_j;
    state_unlock(gpu->state);
    return shown_j;
}

void model_reset_counter(const struct gpu *gpu, int64_t time_ns)
{
    if (!gpu->board->counter)
        return;
    double zero_j =
        counter_is_recorded(gpu) ? replayed(gpu, SOURCE_COUNTER, time_ns) : counted_j(gpu, time_ns);
    if (isnan(zero_j))
        return; /* A replay has not started. */
    state_lock(gpu->state);
    gpu->state->counter = (struct counter){time_ns, time_ns, .zero_j = zero_j};
    state_unlock(gpu->state);
}
