/* How a source's recent samples vary, which is all that says what it may have missed. */
#ifndef JOULES_ANALYSIS_VARIATION_H
#define JOULES_ANALYSIS_VARIATION_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum { RECENT_JUMPS = 15 };

struct variation {
    float jumps_w[RECENT_JUMPS]; /* From one sample to the next. */
    uint64_t count;
    double smoothed_w[3]; /* Each follows the one before, and the first the samples. */

    double spread_w; /* Like their standard deviation, but blind to a few changes of level. */
    double range_w;
    /* The variance of the white noise that would vary as much, slowly and quickly. */
    double slow_w2, quick_w2;
    /* A load nearly in step with the sensor shows as a smooth drift, all of which may be false. */
    double drift_w;
};

void variation_add(struct variation *variation, double power_w, double jump_w);

/* A real change of load makes one jump that is large, or far larger than the others. */
static inline bool is_smooth(double most_jump_w, double usual_jump_w, double power_w)
{
    return most_jump_w < fmin(0.15 * power_w, 6 * usual_jump_w);
}

#endif
