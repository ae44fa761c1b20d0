#include "analysis/variation.h"

#include <stddef.h>

/* The median size of the difference between two normal values, in standard deviations. */
#define MEDIAN_JUMP_SD 0.954
/* How many standard deviations the range of so many normal values seldom exceeds. */
#define RANGE_SD 4
/* The weight of a sample in each smoothing, and the part of white noise's variance that is left. */
#define SMOOTHING 0.3
#define SMOOTHED_NOISE 0.0164

static float jump_w_at(const struct variation *variation, uint64_t age)
{
    return age < variation->count ? variation->jumps_w[(variation->count - 1 - age) % RECENT_JUMPS]
                                  : 0;
}

static void survey_jumps(struct variation *variation, double power_w)
{
    float sorted_w[RECENT_JUMPS] = {0};
    size_t count = variation->count < RECENT_JUMPS ? variation->count : RECENT_JUMPS;
    double level_w = 0, low_w = 0, high_w = 0;
    for (size_t age = 0; age < count; age++) {
        float jump_w = jump_w_at(variation, age);
        size_t place = age;
        for (; place > 0 && sorted_w[place - 1] > fabsf(jump_w); place--)
            sorted_w[place] = sorted_w[place - 1];
        sorted_w[place] = fabsf(jump_w);
        level_w += jump_w;
        low_w = fmin(low_w, level_w);
        high_w = fmax(high_w, level_w);
    }
    variation->spread_w = sorted_w[count / 2] / MEDIAN_JUMP_SD;
    variation->range_w = high_w - low_w;
    /* A drift turns now and then, and is then no less of one. */
    variation->drift_w *= 1 - 1.0 / (2 * RECENT_JUMPS);
    if (is_smooth(sorted_w[count - 1], variation->spread_w, power_w))
        variation->drift_w =
            fmax(variation->drift_w, (variation->range_w - RANGE_SD * variation->spread_w) / 2);
}

void variation_add(struct variation *variation, double power_w, double jump_w)
{
    /* White noise makes each jump partly undo the one before, and changes of level do not. */
    variation->quick_w2 += (-jump_w * jump_w_at(variation, 0) - variation->quick_w2) / RECENT_JUMPS;
    variation->jumps_w[variation->count++ % RECENT_JUMPS] = (float)jump_w;
    survey_jumps(variation, power_w);

    double *smoothed_w = variation->smoothed_w;
    for (int i = 0; i < 3; i++) {
        smoothed_w[i] += (variation->count == 1 ? 1 : SMOOTHING) * (power_w - smoothed_w[i]);
        power_w = smoothed_w[i];
    }
    double slow_w = smoothed_w[1] - smoothed_w[2];
    variation->slow_w2 += (slow_w * slow_w / SMOOTHED_NOISE - variation->slow_w2) / RECENT_JUMPS;
}
