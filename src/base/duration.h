#ifndef JOULES_BASE_DURATION_H
#define JOULES_BASE_DURATION_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline double seconds(int64_t ns)
{
    return (double)ns * 1e-9;
}

static inline int64_t nanoseconds(double time_s)
{
    return llround(time_s * 1e9);
}

static inline int64_t min_ns(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_ns(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t clamp_ns(int64_t value, int64_t low, int64_t high)
{
    return max_ns(low, min_ns(value, high));
}

/* INT64_MAX if that is beyond any run. */
static inline int64_t after_periods_ns(int64_t start_ns, uint64_t count, int64_t period_ns)
{
    return (double)count * (double)period_ns < 1e18 ? start_ns + (int64_t)count * period_ns
                                                    : INT64_MAX;
}

/* Reads a positive duration such as "250ms", "1.5s", "5m" or "2h". A bare number is seconds. */
bool duration_parse(const char *string, int64_t *duration_ns);

#endif
