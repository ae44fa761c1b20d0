/* Means, their intervals and comparisons. NaN values are left out, and what is unknown is NaN. */
#ifndef JOULES_BASE_STATS_H
#define JOULES_BASE_STATS_H

#include <stdbool.h>
#include <stddef.h>

#define CONFIDENCE 0.95

/* A running summary of some values, in constant memory. A zeroed one is empty. */
struct moments {
    size_t count;
    double mean;    /* Meaningless while it is empty, as are the next. */
    double squares; /* The sum of the squared deviations. */
    double min, max;
};

void moments_add(struct moments *moments, double value);
struct moments moments_of(const double *values, size_t count);

/* The sample standard deviation; NaN for fewer than two values. */
double moments_deviation(const struct moments *moments);

/* Half the width of the mean's interval; NaN for fewer than two values. */
double moments_margin(const struct moments *moments, double confidence);

/* The t within which a share `confidence` of the distribution lies: 2.26 for 0.95 and 9. */
double student_critical(double confidence, double freedom);

/* How B's mean compares with A's. With fewer than two values a side, there are no intervals. */
struct contrast {
    double difference; /* B - A. */
    double margin;     /* Half the width of the difference's interval. */
    double ratio;      /* B / A. */
    double ratio_low;  /* Fieller's interval; NaN if A cannot be told from 0. */
    double ratio_high;
    double p_value;
    bool significant; /* The difference's interval excludes 0, and so the ratio's excludes 1. */
};

/* Welch's test, for independent values. */
struct contrast contrast_welch(const struct moments *a, const struct moments *b, double confidence);

/* The paired test, for a[i] and b[i] taken together: whatever moves both cancels. */
struct contrast contrast_paired(const double *a, const double *b, size_t count, double confidence);

/* The confidence that each of `count` intervals needs for all to hold with CONFIDENCE. */
double confidence_of_each(size_t count);

/* The least-squares line through values against their positions. */
struct trend {
    double change; /* From the first position to the last. */
    double p_value;
};

struct trend trend_of(const double *values, size_t count);

#endif
