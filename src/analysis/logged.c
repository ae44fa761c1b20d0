/*
 * Power that another program polled at its own pace, and wrote to a log. Nothing can be asked of
 * the device, and polls may be minutes apart.
 *
 * Each reading is a sample, whose period is the time since the one before. Time that neither saw
 * is taken to vary as much as the two differ. The log's reader says where the gaps are, as faults.
 */
#include "analysis/power.h"
#include "analysis/shape.h"

/* What no sample has hit may still fill this many samples' share of the time: the rule of three. */
enum { MISSED_SAMPLES = 3 };
/* A board of unknown model may give a glimpse as short as a Pascal's, or the mean of a second. */
#define SHORTEST_WINDOW_S 0.008F
#define AVERAGE_S 1.0F

static int64_t longest_period_ns(const struct channel *channel)
{
    return max_ns(channel->period_ns, channel->slow_period_ns);
}

static struct response logged_response(const struct channel *channel, enum source source,
                                       int64_t period_ns)
{
    struct response response = {RESPONSE_WINDOW, (float)seconds(period_ns), SHORTEST_WINDOW_S};
    if (source == SOURCE_AVERAGE) {
        response.width_s = AVERAGE_S;
    } else if (channel->filter_ns) {
        response.shape = RESPONSE_FILTER;
        response.width_s = (float)seconds(channel->filter_ns);
    } else if (channel->window_ns) {
        response.width_s = (float)seconds(channel->window_ns);
    }
    return response;
}

void logged_take(struct analysis *analysis, const struct reading *reading, bool begins)
{
    const struct channel *channel = analysis->channel;
    struct logged *logged = &analysis->logged;
    int64_t time_ns = reading->time_ns, since_ns = time_ns - logged->sampled_ns;
    double power_w = reading_w(reading);
    if (begins) {
        *logged = (struct logged){power_w, time_ns};
        shape_gap(analysis, time_ns - 2 * max_ns(channel->logged_ns, channel->period_ns));
        shape_hold(analysis, time_ns, power_w);
        return;
    }
    /* A value that stays may only be waiting for the next update. */
    if (power_w == logged->power_w && since_ns < longest_period_ns(channel) * 11 / 10)
        return;
    *logged = (struct logged){power_w, time_ns};

    /* A poll that comes much too late leaves a hole, in which the power may have been anything. */
    int64_t usual_ns = max_ns(channel->logged_ns, longest_period_ns(channel));
    struct response response =
        logged_response(channel, analysis->source, since_ns > 3 * usual_ns ? usual_ns : since_ns);
    int64_t oldest_ns = min_ns(time_ns - reading->previous_ns, channel->period_ns);
    response.timing_s = (float)(seconds(oldest_ns) / sqrt(12));
    /* Half the square of a difference estimates the variance of either value. */
    double unseen_s = response_unseen_s(&response, response.period_s);
    shape_add(analysis, &(struct sample){time_ns - oldest_ns / 2, (float)power_w, response},
              hypot(response.timing_s, unseen_s * M_SQRT1_2));
}

void logged_stop(struct analysis *analysis)
{
    if (shape_has_power(&analysis->shape))
        shape_hold(analysis, analysis->stop_ns, analysis->logged.power_w);
}

double logged_unknown_s(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    struct response response = logged_response(channel, analysis->status.source,
                                               max_ns(channel->logged_ns, channel->period_ns));
    double delay_s = channel->window_ns ? response_delay_s(&response) : AVERAGE_S / 2;
    return delay_s + seconds(longest_period_ns(channel)) +
           MISSED_SAMPLES * response_unseen_s(&response, response.period_s);
}
