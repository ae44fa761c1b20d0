#include "sensor/counter_trial.h"

#include "base/os.h"

#include <math.h>

/* Wide enough for a few samples of a busy device, and far below any error of unit. */
#define TOLERANCE 0.2

void counter_trial_begin(struct counter_trial *trial, struct trial_sample sample)
{
    *trial = (struct counter_trial){sample.time_ns, sample};
}

void counter_trial_add(struct counter_trial *trial, struct trial_sample sample)
{
    trial->power_j +=
        (trial->last.power_w + sample.power_w) / 2 * seconds(sample.time_ns - trial->last.time_ns);
    trial->last = sample;
}

bool counter_trial_agrees(const struct counter_trial *trial, double counter_j)
{
    return fabs(counter_j - trial->power_j) < TOLERANCE * trial->power_j;
}

enum read_status port_any_power(const struct port *port, double *power_w)
{
    enum read_status status = port_power(port, POWER_INSTANT, power_w);
    if (status == READ_UNSUPPORTED)
        status = port_power(port, POWER_AVERAGE, power_w);
    bool possible = *power_w > 0 && *power_w <= port->channel.max_power_w;
    return status == READ_OK && !possible ? READ_FAILED : status;
}

static enum read_status read_both(const struct port *port, uint64_t *ticks,
                                  struct trial_sample *sample)
{
    enum read_status status = port_counter(port, 0, ticks);
    sample->time_ns = system_clock.now_ns();
    return status == READ_OK ? port_any_power(port, &sample->power_w) : status;
}

enum read_status port_try_counter(const struct port *port)
{
    uint64_t first_ticks = 0, ticks = 0;
    struct trial_sample sample = {0};
    enum read_status status = read_both(port, &first_ticks, &sample);
    struct counter_trial trial;
    counter_trial_begin(&trial, sample);
    /* Counted in steps, so that a thread that was held up still takes its samples. */
    for (int64_t ns = TRIAL_STEP_NS; status == READ_OK; ns += TRIAL_STEP_NS) {
        if (ns > TRIAL_LONGEST_NS)
            return READ_UNSUPPORTED;
        wakeup_wait(&(struct wakeup){0}, 0, sample.time_ns + TRIAL_STEP_NS);
        status = read_both(port, &ticks, &sample);
        counter_trial_add(&trial, sample);
        double counter_j = (double)(ticks - first_ticks) * port->channel.counter_unit_j;
        if (ns >= TRIAL_SHORTEST_NS && counter_trial_agrees(&trial, counter_j))
            break;
    }
    return status;
}
