#include "model.h"

#include "clock.h"
#include "random.h"

#include <math.h>

enum stream { PHASE, ENTRY_PHASE, JITTER, ENTRY_JITTER, INSTANT_NOISE, AVERAGE_NOISE, ENTRY_NOISE };

static const int64_t average_window_ns = 1000000000;
static const double idle_c = 32;

/* Reads that come faster than their loss cannot take everything: an RTX 4090 at 100 Hz. */
static const double most_lost_share = 0.756;

static struct grid make_grid(int64_t epoch_ns, int64_t period_ns, int64_t jitter_ns,
                             uint64_t phase_bits, uint64_t key)
{
    /* Three deviations stay under half a period, so ticks keep their order. */
    int64_t most_jitter_ns = period_ns / 7;
    return (struct grid){epoch_ns + (int64_t)(phase_bits % (uint64_t)period_ns), period_ns,
                         jitter_ns < most_jitter_ns ? jitter_ns : most_jitter_ns, key};
}

static int64_t tick_ns(const struct grid *grid, int64_t tick)
{
    int64_t time_ns = grid->origin_ns + tick * grid->period_ns;
    if (grid->jitter_ns > 0)
        time_ns += (int64_t)(grid->jitter_ns * random_bell(grid->key, tick));
    return time_ns;
}

static int64_t last_tick(const struct grid *grid, int64_t time_ns)
{
    int64_t tick = (time_ns - grid->origin_ns) / grid->period_ns + 1;
    while (tick_ns(grid, tick) > time_ns)
        tick--;
    return tick;
}

void model_init(struct gpu *gpu, const struct config *config, int index, struct state *state)
{
    const struct board *board = &config->boards[index];
    uint64_t key = random_bits(random_bits(0, config->seed), index);
    gpu->board = board;
    gpu->state = state;
    gpu->key = key;
    gpu->noise_w = config->noise_w;
    gpu->updates = make_grid(state->epoch_ns, board->period_ns, config->jitter_ns,
                             random_bits(key, PHASE), random_bits(key, JITTER));
    gpu->counter_updates = gpu->updates;
    gpu->counter_updates.origin_ns += board->counter_offset_ns;
    gpu->entries = make_grid(state->epoch_ns, board->buffer_period_ns, board->buffer_jitter_ns,
                             random_bits(key, ENTRY_PHASE), random_bits(key, ENTRY_JITTER));
}

int64_t model_time_ns(const struct gpu *gpu)
{
    return gpu->state->fault == FAULT_FROZEN ? gpu->state->frozen_ns : clock_now_ns();
}

static double replayed(const struct gpu *gpu, enum source source, int64_t time_ns)
{
    int64_t zero_ns = gpu->state->replay_zero_ns;
    return series_value_at(&gpu->replay->series[source],
                           zero_ns == NEVER_NS ? 0 : time_ns - zero_ns);
}

static double true_mean_w(const struct gpu *gpu, int64_t end_ns, int64_t window_ns)
{
    const struct state *state = gpu->state;
    double energy_j = history_at(&state->history, end_ns).energy_j -
                      history_at(&state->history, end_ns - window_ns).energy_j;
    if (!isnan(energy_j))
        return energy_j * 1e9 / window_ns;
    /* The history has moved on, as it does during a long freeze. */
    if (state->fault == FAULT_FROZEN)
        return state->frozen_w;
    struct truth now = history_at(&state->history, clock_now_ns());
    return heat_power_w(&state->history.heat, &now);
}

static double noise_w(const struct gpu *gpu, enum stream stream, int64_t tick)
{
    return gpu->noise_w * random_bell(random_bits(gpu->key, stream), tick);
}

double model_power_w(const struct gpu *gpu, enum source source, int64_t time_ns)
{
    if (gpu->replay)
        return replayed(gpu, source, time_ns);

    const struct board *board = gpu->board;
    int64_t tick = last_tick(&gpu->updates, time_ns);
    int64_t end_ns = tick_ns(&gpu->updates, tick) - board->lag_ns;
    if (source == SOURCE_INSTANT || (source == SOURCE_USAGE && board->usage_instant))
        return board->gain * true_mean_w(gpu, end_ns, board->window_ns) +
               noise_w(gpu, INSTANT_NOISE, tick);
    /* Averaging some ten readings leaves a third of their noise. */
    return board->gain * true_mean_w(gpu, end_ns, average_window_ns) +
           noise_w(gpu, AVERAGE_NOISE, tick) / 3;
}

double model_load_w(const struct gpu *gpu, int64_t time_ns)
{
    const struct grid *updates = &gpu->updates;
    return true_mean_w(gpu, tick_ns(updates, last_tick(updates, time_ns)), updates->period_ns);
}

static double excess_c(const struct gpu *gpu, int64_t time_ns)
{
    double excess = gpu->board->heat ? history_at(&gpu->state->history, time_ns).excess_c : 0;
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

/*
 * A fifth of the default limit goes on whatever the clock, and the rest rises with its square. So
 * a lower limit saves energy at first, and near the lowest wastes it.
 */
double model_speed(const struct gpu *gpu, int64_t time_ns)
{
    struct truth now = history_at(&gpu->state->history, time_ns);
    double wanted_w = heat_wanted_w(&gpu->state->history.heat, &now);
    double fixed_w = gpu->board->limit_w / 5;
    return wanted_w > now.limit_w ? sqrt((now.limit_w - fixed_w) / (wanted_w - fixed_w)) : 1;
}

void model_change(const struct gpu *gpu, int64_t time_ns, double load_w, double limit_w)
{
    state_lock(gpu->state);
    history_append(&gpu->state->history, time_ns, load_w, limit_w);
    state_unlock(gpu->state);
}

/* What a counter that is never reset or read would hold. */
static double counted_j(const struct gpu *gpu, int64_t time_ns)
{
    const struct board *board = gpu->board;
    double cpu_j = board->cpu_w * (time_ns - gpu->state->epoch_ns) * 1e-9;
    return board->gain * board->counter_gain *
           (history_at(&gpu->state->history, time_ns).energy_j + cpu_j);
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

double model_read_counter_j(const struct gpu *gpu, int64_t time_ns)
{
    struct counter *counter = &gpu->state->counter;
    int64_t update_ns = tick_ns(&gpu->counter_updates, last_tick(&gpu->counter_updates, time_ns));

    state_lock(gpu->state);
    if (gpu->replay) {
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
    double zero_j = gpu->replay ? replayed(gpu, SOURCE_COUNTER, time_ns) : counted_j(gpu, time_ns);
    state_lock(gpu->state);
    gpu->state->counter = (struct counter){time_ns, time_ns, .zero_j = zero_j};
    state_unlock(gpu->state);
}

void model_buffer_range(const struct gpu *gpu, int64_t time_ns, int64_t *first, int64_t *end)
{
    if (gpu->replay)
        *end = (int64_t)series_count_at(&gpu->replay->series[SOURCE_BUFFER],
                                        time_ns - gpu->state->replay_zero_ns);
    else
        *end = last_tick(&gpu->entries, time_ns) + 1;
    *first = *end - gpu->board->buffer_size;
    if (gpu->replay && *first < 0)
        *first = 0;
}

int64_t model_entry_ns(const struct gpu *gpu, int64_t entry)
{
    if (gpu->replay)
        return gpu->state->replay_zero_ns +
               gpu->replay->series[SOURCE_BUFFER].points[entry].time_ns;
    return tick_ns(&gpu->entries, entry);
}

double model_entry_w(const struct gpu *gpu, int64_t entry)
{
    if (gpu->replay)
        return gpu->replay->series[SOURCE_BUFFER].points[entry].value;

    const struct board *board = gpu->board;
    int64_t time_ns = tick_ns(&gpu->entries, entry);
    double power_w = board->buffer_repeats
                         ? model_power_w(gpu, SOURCE_INSTANT, time_ns)
                         : board->gain * true_mean_w(gpu, time_ns, board->buffer_window_ns) +
                               noise_w(gpu, ENTRY_NOISE, entry);
    return board->buffer_gain * power_w + board->buffer_bias_w;
}
