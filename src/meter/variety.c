#include "meter/variety.h"

#include <math.h>

/* Roughness is an average over about this long. */
#define ROUGHNESS_S 1.5
/* The upper quartile of the difference between two normal values, in standard deviations. */
#define QUARTILE_SD 1.63

static float ago_w(const struct variety *variety, uint64_t age)
{
    return variety->powers_w[(variety->count - 1 - age) % VARIETY_READINGS];
}

/* The upper quartile of the differences between readings `lag` apart. */
static double quartile_w(const struct variety *variety, int count, int lag)
{
    float largest_w[VARIETY_READINGS / 4 + 1] = {0};
    int rank = (count - lag) / 4;
    for (int age = 0; age + lag < count; age++) {
        float difference_w = fabsf(ago_w(variety, age) - ago_w(variety, age + lag));
        if (difference_w <= largest_w[rank])
            continue;
        int place = rank;
        for (; place > 0 && largest_w[place - 1] < difference_w; place--)
            largest_w[place] = largest_w[place - 1];
        largest_w[place] = difference_w;
    }
    return largest_w[rank];
}

void variety_add(struct variety *variety, double power_w, double period_s, double gain)
{
    double jump_w = variety->count ? gain * (power_w - ago_w(variety, 0)) : 0;
    variety->powers_w[variety->count++ % VARIETY_READINGS] = (float)power_w;
    double weight = fmax(1 / (double)variety->count, fmin(period_s / ROUGHNESS_S, 0.5));
    variety->rough_w2 += weight * (jump_w * jump_w - variety->rough_w2);

    int count = variety->count < VARIETY_READINGS ? (int)variety->count : VARIETY_READINGS;
    variety->spread_w = 0;
    for (int lag = 1; lag <= 4 && (lag == 1 || 5 * lag <= count); lag *= 2)
        variety->spread_w = fmax(variety->spread_w, quartile_w(variety, count, lag) *
                                                        fmax(1, gain / lag) / QUARTILE_SD);
}

void variety_rest(struct variety *variety, double length_s)
{
    double kept = exp(-length_s / ROUGHNESS_S);
    variety->rough_w2 *= kept;
    variety->spread_w *= sqrt(kept);
}
