/* How a source sees power. The curve, the bound and the phase fit all take it from here. */
#ifndef JOULES_ANALYSIS_RESPONSE_H
#define JOULES_ANALYSIS_RESPONSE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* Recorded boards' readings lag by 0 to 8 ms more than their window or filter explains. */
#define LAG_DEVIATION_S 0.003
/* Healthy boards' counters and power readings have been seen this far apart. */
#define GAIN_TOLERANCE 0.022

/* A power limit holds on average, and readings are averages: a short burst can pass both. */
#define BURST_OVER_CEILING 1.25
#define Z95 1.96

enum response_shape {
    RESPONSE_WINDOW,  /* The mean over `width_s`. */
    RESPONSE_FILTER,  /* A point of a first-order filter with that time constant. */
    RESPONSE_COUNTER, /* The mean since the update before, exactly. */
};

struct response {
    enum response_shape shape;
    float period_s; /* Between readings. */
    float width_s;
    float timing_s; /* The standard deviation of a reading's time, beside a lag that all share. */
    float assumed_delay_s; /* How much of that lag has been taken off its time already. */
};

/* One reading of power, placed on the meter's clock. */
struct sample {
    int64_t time_ns; /* The latest moment that it saw. */
    float power_w;
    struct response response;
};

/* How long before its time the middle of what a reading saw lies. */
static inline double response_delay_s(const struct response *response)
{
    return response->shape == RESPONSE_FILTER ? response->width_s : response->width_s / 2;
}

/* How much of the time between two readings, `gap_s` apart, neither of them saw. */
static inline double response_unseen_s(const struct response *response, double gap_s)
{
    double width_s = response->width_s;
    if (response->shape == RESPONSE_FILTER)
        return gap_s / tanh(gap_s / (2 * width_s)) - 2 * width_s;
    return fmax(0, gap_s - width_s);
}

/* The most weight that the readings give to any moment, where the mean weight is 1. */
static inline double response_most_weight(const struct response *response)
{
    double ratio = response->period_s / response->width_s;
    return response->shape == RESPONSE_FILTER ? -ratio / expm1(-ratio) : fmax(1, ratio);
}

/* The finest detail that the readings resolve. */
static inline double response_blur_s(const struct response *response)
{
    return fmaxf(response->period_s, response->width_s);
}

#endif
