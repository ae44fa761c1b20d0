#include "trial/cooling.h"

#include "base/duration.h"

#include <math.h>

/* A degree changes the energy by about 0.4%, and readings flicker by as much. */
#define TOLERANCE_C 1.0
/* A device found this cool has little to shed, and is not watched first. */
#define COOL_C 35.0

/* How long a temperature must stand: where it is expected to, below that, above it, and at most. */
#define GLANCE_NS (2 * NS_PER_S)
#define COOLER_NS (10 * NS_PER_S)
#define WARMER_NS (30 * NS_PER_S)
#define MOST_PATIENCE_NS (60 * NS_PER_S)

static int64_t patience_ns(const struct cooling *cooling)
{
    double excess_c = cooling->lowest_c - cooling->rest_c;
    bool still_shedding = excess_c < 0 && cooling->lowest_c > COOL_C;
    int64_t least_ns = excess_c > TOLERANCE_C ? WARMER_NS : still_shedding ? COOLER_NS : GLANCE_NS;
    /* Each degree takes longer than the last, but three times as long only at the very end. */
    return clamp_ns(3 * cooling->fall_ns, least_ns, MOST_PATIENCE_NS);
}

static bool rest_at_lowest(struct cooling *cooling, bool proven)
{
    cooling->rest_c = cooling->lowest_c;
    cooling->rest_proven = proven;
    cooling->waiting = false;
    return true;
}

bool cooling_has_settled(struct cooling *cooling, double temperature_c, int64_t now_ns)
{
    if (isnan(temperature_c) && !cooling->waiting)
        return true;
    bool first = !cooling->has_rest;
    if (first)
        *cooling = (struct cooling){true, temperature_c <= COOL_C, temperature_c};
    if (temperature_c < cooling->rest_c - TOLERANCE_C)
        cooling->rest_proven = false;

    bool at_rest = fabs(temperature_c - cooling->rest_c) <= TOLERANCE_C;
    if (at_rest && (cooling->rest_proven || (!first && !cooling->waiting))) {
        cooling->waiting = false;
        return true;
    }

    if (!cooling->waiting || temperature_c <= cooling->lowest_c - TOLERANCE_C) {
        cooling->fall_ns = cooling->waiting ? now_ns - cooling->lowest_ns : 0;
        cooling->lowest_c = temperature_c;
        cooling->lowest_ns = now_ns;
        cooling->waiting = true;
    }
    if (now_ns - cooling->lowest_ns < patience_ns(cooling))
        return false;
    return rest_at_lowest(cooling, cooling->fall_ns > 0 || !at_rest);
}

void cooling_give_up(struct cooling *cooling)
{
    if (cooling->waiting)
        rest_at_lowest(cooling, true);
}
