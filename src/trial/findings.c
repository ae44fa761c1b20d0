#include "trial/findings.h"

#include "base/quantiles.h"

#include <math.h>
#include <stdlib.h>

/* Each doubt needs an effect that is both beyond chance and large enough to matter. */
#define OUTLIER_DEVIATIONS 5.0
#define OUTLIER_SHARE 0.05
#define DRIFT_P_VALUE 0.01
#define DRIFT_SHARE 0.01
#define DRIFT_C 5.0
#define SHORT_ERROR_SHARE 0.1

/* Makes the median absolute deviation of normal values their standard deviation. */
#define MAD_TO_DEVIATION 1.4826

struct estimate estimate_of(const struct subject *subject, enum quantity quantity)
{
    struct moments all = moments_of(subject->values[quantity], subject->count);
    if (all.count == 0)
        return (struct estimate){NAN, NAN, NAN, NAN, NAN};
    return (struct estimate){all.mean, moments_deviation(&all), moments_margin(&all, CONFIDENCE),
                             all.min, all.max};
}

struct estimate estimate_above_idle(const struct plan *plan, const struct subject *subject)
{
    struct estimate estimate = estimate_of(subject, ABOVE_IDLE_J);
    estimate.margin =
        hypot(estimate.margin, plan->idle_error_w * estimate_of(subject, TIME_S).mean);
    return estimate;
}

static size_t measured_count(const struct subject *subject)
{
    return moments_of(subject->values[ENERGY_J], subject->count).count;
}

static enum quantity main_quantity(const struct subject *subject)
{
    return measured_count(subject) > 0 ? ENERGY_J : TIME_S;
}

double precision_of(const struct subject *subject)
{
    struct estimate estimate = estimate_of(subject, main_quantity(subject));
    return estimate.margin / estimate.mean;
}

struct contrast contrast_subjects(const struct subject *a, const struct subject *b,
                                  enum quantity quantity, size_t count)
{
    return contrast_paired(a->values[quantity], b->values[quantity],
                           a->count < b->count ? a->count : b->count, confidence_of_each(count));
}

bool is_stable(const struct plan *plan, const struct subject *subject, double tolerance)
{
    const struct subject *coolest = subject;
    for (size_t i = 0; i < plan->subject_count; i++) {
        const struct subject *other = &plan->subjects[i];
        /* As unsigned, UNTIL_SETTLED is the longest of all. */
        if (other->target == subject->target && other->duration_ns == subject->duration_ns &&
            (uint64_t)other->cooldown_ns > (uint64_t)coolest->cooldown_ns)
            coolest = other;
    }
    enum quantity quantity = main_quantity(subject);
    struct estimate own = estimate_of(subject, quantity);
    return own.deviation <= tolerance * own.mean &&
           fabs(own.mean - estimate_of(coolest, quantity).mean) <= tolerance * own.mean;
}

static double mean_of(const struct subject *subject, enum quantity quantity)
{
    struct moments all = moments_of(subject->values[quantity], subject->count);
    return all.count > 0 ? all.mean : NAN;
}

bool is_on_frontier(const struct subject *subjects, size_t count, const struct subject *subject)
{
    double energy_j = mean_of(subject, ENERGY_J), time_s = mean_of(subject, TIME_S);
    for (const struct subject *other = subjects; other < subjects + count; other++)
        if (mean_of(other, ENERGY_J) < energy_j && mean_of(other, TIME_S) <= time_s)
            return false;
    return !isnan(energy_j);
}

const struct subject *best_within(const struct subject *subjects, size_t count,
                                  const struct subject *reference, double slowdown)
{
    const struct subject *best = NULL;
    double least_j = INFINITY, longest_s = mean_of(reference, TIME_S) * (1 + slowdown);
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        double energy_j = mean_of(subject, ENERGY_J);
        if (energy_j < least_j && mean_of(subject, TIME_S) <= longest_s) {
            best = subject;
            least_j = energy_j;
        }
    }
    return best;
}

/* By the median and the median deviation, which an outlier cannot drag along. */
static size_t count_outliers(const double *values, size_t total)
{
    double *sorted = malloc((total + 1) * sizeof *sorted);
    size_t count = 0, outliers = 0;
    for (size_t i = 0; sorted && i < total; i++)
        if (!isnan(values[i]))
            sorted[count++] = values[i];
    double median = quantile_of(sorted, count, 0.5);
    for (size_t i = 0; i < count; i++)
        sorted[i] = fabs(sorted[i] - median);
    double limit = fmax(OUTLIER_DEVIATIONS * MAD_TO_DEVIATION * quantile_of(sorted, count, 0.5),
                        OUTLIER_SHARE * median);
    for (size_t i = 0; count > 3 && i < count; i++)
        outliers += sorted[i] > limit;
    free(sorted);
    return outliers;
}

static void add_percent(struct text *out, double share)
{
    text_add_number(out, 100 * fabs(share), fabs(share) < 0.01 ? 3 : 1);
    text_add(out, "%");
}

static void add_drift(struct text *out, const struct subject *subject)
{
    enum quantity quantity = main_quantity(subject);
    struct trend trend = trend_of(subject->values[quantity], subject->count);
    double share = trend.change / mean_of(subject, quantity);
    if (!(trend.p_value < DRIFT_P_VALUE && fabs(share) > DRIFT_SHARE)) {
        /* Heat soon levels off, which a straight line misses. */
        struct estimate start = estimate_of(subject, BEFORE_C);
        if (start.max - start.min >= DRIFT_C)
            text_printf(out,
                        "the temperature drifted: trials began at %.0f to %.0f °C, and hot silicon "
                        "draws more. Cool down for longer",
                        start.min, start.max);
        return;
    }
    text_printf(out, "the %s drifted %s by ", quantity == ENERGY_J ? "energy" : "time",
                share > 0 ? "up" : "down");
    add_percent(out, share);
    text_add(out, " from the first trial to the last. Cool down for longer if heat builds up, or "
                  "warm up for longer if caches fill");
}

static void add_too_short(struct text *out, const struct subject *subject)
{
    double share = mean_of(subject, ERROR_J) / mean_of(subject, ENERGY_J);
    if (!(share > SHORT_ERROR_SHARE && isfinite(share)))
        return;
    text_add(out, "trials are short for this sensor, and each may be off by ");
    add_percent(out, share);
    text_add(out, ". Make them longer");
}

bool doubt_add(struct text *out, enum doubt doubt, const struct plan *plan,
               const struct subject *subject)
{
    size_t length = out->length, count = subject->count, found;
    if (doubt == DOUBT_OUTLIERS &&
        (found = count_outliers(subject->values[main_quantity(subject)], count)) > 0)
        text_printf(
            out,
            "%zu of %zu trials %s, and still counted. Something else may have been running; "
            "if it was the first trial, warm up for longer",
            found, count, found == 1 ? "is an outlier" : "are outliers");
    if (doubt == DOUBT_DRIFT)
        add_drift(out, subject);
    if (doubt == DOUBT_TOO_SHORT)
        add_too_short(out, subject);
    if (doubt == DOUBT_UNSETTLED && subject->unsettled > 0)
        text_printf(out,
                    "the temperature was still falling after 5 minutes before %zu of %zu trials. "
                    "Give a fixed cooldown",
                    subject->unsettled, count);
    if (doubt == DOUBT_INCOMPLETE && (found = measured_count(subject)) > 0 && found < count)
        text_printf(out, "a sensor failed in %zu of %zu trials, whose energy is left out",
                    count - found, count);
    if (doubt == DOUBT_IMPRECISE && plan->precision > 0 &&
        precision_of(subject) > plan->precision) {
        text_printf(out, "%zu trials reached a precision of only ", count);
        add_percent(out, precision_of(subject));
        text_add(out, ". Allow more, or make them longer");
    }
    return out->length > length;
}
