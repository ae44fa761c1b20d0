#include "base/stats.h"

#include <math.h>
#include <stdlib.h>

void moments_add(struct moments *moments, double value)
{
    if (isnan(value))
        return;
    bool first = moments->count++ == 0;
    double deviation = value - moments->mean;
    moments->mean += deviation / (double)moments->count;
    moments->squares += deviation * (value - moments->mean);
    moments->min = first ? value : fmin(moments->min, value);
    moments->max = first ? value : fmax(moments->max, value);
}

struct moments moments_of(const double *values, size_t count)
{
    struct moments moments = {0};
    for (size_t i = 0; i < count; i++)
        moments_add(&moments, values[i]);
    return moments;
}

static double freedom_of(const struct moments *moments)
{
    return moments->count < 2 ? NAN : (double)moments->count - 1;
}

static double variance_of_mean(const struct moments *moments)
{
    return moments->squares / freedom_of(moments) / (double)moments->count;
}

double moments_deviation(const struct moments *moments)
{
    return sqrt(moments->squares / freedom_of(moments));
}

double moments_margin(const struct moments *moments, double confidence)
{
    return student_critical(confidence, freedom_of(moments)) * sqrt(variance_of_mean(moments));
}

/* Stirling's series. lgamma() writes a global, and lgamma_r() is not everywhere. */
static double log_gamma(double x)
{
    double product = 1;
    while (x < 15)
        product *= x++;
    double inverse_square = 1 / (x * x);
    double series = (1.0 / 12 - (1.0 / 360 - inverse_square / 1260) * inverse_square) / x;
    return (x - 0.5) * log(x) - x + 0.5 * log(2 * M_PI) + series - log(product);
}

/* The regularised incomplete beta function, for x up to (a + 1) / (a + b + 2): DLMF 8.17.22. */
static double beta_share(double x, double a, double b)
{
    enum { DEPTH = 200 };
    double fraction = 1;
    for (int m = DEPTH; m >= 0; m--) {
        double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
        double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
        fraction = 1 + odd / (1 + even / fraction);
    }
    double log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
    return exp(a * log(x) + b * log1p(-x) - log_beta) / (a * fraction);
}

/* The chance that Student's t is further from 0 than `t`, on either side. */
static double student_tails(double t, double freedom)
{
    if (isnan(t) || !(freedom > 0))
        return NAN;
    double x = freedom / (freedom + t * t), a = freedom / 2, b = 0.5;
    if (x < (a + 1) / (a + b + 2))
        return beta_share(x, a, b);
    return 1 - beta_share(t * t / (freedom + t * t), b, a);
}

double student_critical(double confidence, double freedom)
{
    if (!(freedom > 0 && confidence > 0 && confidence < 1))
        return NAN;
    /* Bisecting the angle whose tangent is t covers every t there is. */
    double low = 0, high = M_PI / 2;
    for (int step = 0; step < 48; step++) {
        double middle = (low + high) / 2;
        *(student_tails(tan(middle), freedom) > 1 - confidence ? &low : &high) = middle;
    }
    return tan(high);
}

/* Two means, and how uncertain they and their difference are. */
struct pair {
    double a, b;
    double variance_a, variance_b, variance_of_difference;
    double freedom;
};

static struct pair pair_of(const struct moments *a, const struct moments *b)
{
    return (struct pair){a->count ? a->mean : NAN, b->count ? b->mean : NAN, variance_of_mean(a),
                         variance_of_mean(b)};
}

static struct contrast contrast_of(const struct pair *pair, double confidence)
{
    double t = student_critical(confidence, pair->freedom);
    double error = sqrt(pair->variance_of_difference), difference = pair->b - pair->a;
    struct contrast contrast = {
        .difference = difference,
        .margin = t * error,
        .ratio = pair->a != 0 ? pair->b / pair->a : NAN,
        .ratio_low = NAN,
        .ratio_high = NAN,
        .p_value = student_tails(difference == 0 ? 0 : difference / error, pair->freedom),
        .significant = fabs(difference) > t * error,
    };

    /* The ratios r for which b - r a passes the same test: between the roots of a quadratic. */
    double covariance = (pair->variance_a + pair->variance_b - pair->variance_of_difference) / 2;
    double square = pair->a * pair->a - t * t * pair->variance_a;
    double linear = pair->a * pair->b - t * t * covariance;
    double constant = pair->b * pair->b - t * t * pair->variance_b;
    if (square > 0) {
        double root = sqrt(fmax(0, linear * linear - square * constant));
        contrast.ratio_low = (linear - root) / square;
        contrast.ratio_high = (linear + root) / square;
    }
    return contrast;
}

struct contrast contrast_welch(const struct moments *a, const struct moments *b, double confidence)
{
    struct pair pair = pair_of(a, b);
    double sum = pair.variance_of_difference = pair.variance_a + pair.variance_b;
    double share_a = sum == 0 ? 0.5 : pair.variance_a / sum, share_b = 1 - share_a;
    pair.freedom = 1 / (share_a * share_a / freedom_of(a) + share_b * share_b / freedom_of(b));
    return contrast_of(&pair, confidence);
}

struct contrast contrast_paired(const double *a, const double *b, size_t count, double confidence)
{
    struct moments of_a = {0}, of_b = {0}, differences = {0};
    for (size_t i = 0; i < count; i++) {
        if (isnan(a[i]) || isnan(b[i]))
            continue;
        moments_add(&of_a, a[i]);
        moments_add(&of_b, b[i]);
        moments_add(&differences, b[i] - a[i]);
    }
    struct pair pair = pair_of(&of_a, &of_b);
    pair.variance_of_difference = variance_of_mean(&differences);
    pair.freedom = freedom_of(&differences);
    return contrast_of(&pair, confidence);
}

double confidence_of_each(size_t count)
{
    return 1 - (1 - CONFIDENCE) / (double)(count > 0 ? count : 1); /* Bonferroni. */
}

struct trend trend_of(const double *values, size_t count)
{
    struct moments x = {0}, y = {0};
    double products = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i]))
            continue;
        double from_old_mean = (double)i - x.mean;
        moments_add(&x, (double)i);
        moments_add(&y, values[i]);
        products += from_old_mean * (values[i] - y.mean);
    }
    if (x.count < 3)
        return (struct trend){NAN, NAN};
    double slope = products / x.squares, freedom = (double)x.count - 2;
    double error = sqrt(fmax(0, y.squares - slope * products) / freedom / x.squares);
    return (struct trend){slope * (x.max - x.min),
                          student_tails(slope == 0 ? 0 : slope / error, freedom)};
}
