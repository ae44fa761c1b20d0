#include "meter/cadence.h"

#include "base/duration.h"

#include <stdlib.h>

#define LEAST_SPREAD_NS (300 * NS_PER_US)
/* A longer gap between changes is more likely a steady load than a slow sensor. */
#define LONGEST_PERIOD_NS (150 * NS_PER_MS)
#define SHORTEST_PERIOD_NS (5 * NS_PER_MS)
#define QUIET_NS (10 * NS_PER_S)

void cadence_init(struct cadence *cadence, int64_t period_ns, int64_t now_ns)
{
    *cadence = (struct cadence){.period_ns = period_ns, .poll_ns = now_ns, .change_ns = now_ns};
}

/* Starts the period's baseline afresh, counting the present estimate as `cycles` of evidence. */
static void rebase(struct cadence *cadence, int64_t cycles)
{
    cadence->base_ns = cadence->update_ns - cycles * cadence->period_ns;
    cadence->base_cycles = cycles;
}

static int compare_ns(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void survey(struct cadence *cadence, int64_t gap_ns)
{
    int64_t *gaps_ns = cadence->gaps_ns;
    gaps_ns[cadence->gap_count++] = gap_ns;
    if (cadence->gap_count < SURVEY_GAPS)
        return;

    qsort(gaps_ns, SURVEY_GAPS, sizeof *gaps_ns, compare_ns);
    int64_t median_ns = gaps_ns[SURVEY_GAPS / 2], sum_ns = 0, count = 0;
    for (int i = 0; i < SURVEY_GAPS; i++)
        if (llabs(gaps_ns[i] - median_ns) <= max_ns(median_ns / 4, cadence->period_ns / 6)) {
            sum_ns += gaps_ns[i];
            count++;
        }
    int64_t mean_ns = count ? sum_ns / count : median_ns;
    bool shorter = mean_ns < cadence->period_ns * 0.9 && mean_ns >= SHORTEST_PERIOD_NS;
    bool longer = mean_ns > cadence->period_ns * 1.1 && mean_ns <= LONGEST_PERIOD_NS;
    if (shorter || (longer && count == SURVEY_GAPS)) {
        cadence->period_ns = mean_ns;
        cadence->gap_count = 0;
        rebase(cadence, SURVEY_GAPS);
    }
}

/* The update lies between `low_ns` and `high_ns`; the prediction says where, if it can. */
static void place(struct cadence *cadence, int64_t low_ns, int64_t high_ns)
{
    int64_t period_ns = cadence->period_ns, spread_ns = cadence->spread_ns;
    int64_t cycles =
        max_ns(1, ((low_ns + high_ns) / 2 - cadence->update_ns + period_ns / 2) / period_ns);
    int64_t expected_ns = cadence->update_ns + cycles * period_ns;
    int64_t width_ns = high_ns - low_ns;
    bool early = high_ns < expected_ns - spread_ns && width_ns > 4 * spread_ns;

    int64_t centre_ns = clamp_ns(expected_ns, low_ns, high_ns);
    low_ns = max_ns(low_ns, centre_ns - 3 * spread_ns);
    high_ns = min_ns(high_ns, centre_ns + 3 * spread_ns);
    cadence->update_ns = (low_ns + high_ns) / 2;
    cadence->timing_ns = min_ns(width_ns / 2, early ? 4 * spread_ns : 2 * spread_ns);

    /* An update found at the first poll may have been far earlier, so look earlier next time. */
    int64_t miss_ns = min_ns(llabs(cadence->update_ns - expected_ns), 4 * spread_ns);
    spread_ns += early ? spread_ns / 2 : (miss_ns + LEAST_SPREAD_NS - spread_ns) / 8;
    cadence->spread_ns = clamp_ns(spread_ns, LEAST_SPREAD_NS, period_ns / 6);
    cadence->early_count = early ? cadence->early_count + 1 : 0;
    if (cadence->early_count == 5)
        cadence->gap_count = 0;

    cadence->base_cycles += cycles;
    int64_t learnt_ns = (cadence->update_ns - cadence->base_ns) / cadence->base_cycles;
    cadence->period_ns =
        clamp_ns(learnt_ns, period_ns - period_ns / 50, period_ns + period_ns / 50);
    if (cadence->base_cycles > 100 || learnt_ns != cadence->period_ns)
        rebase(cadence, cadence->base_cycles / 2 + 1);
}

static int64_t patience_ns(const struct cadence *cadence)
{
    return max_ns(3 * cadence->spread_ns, cadence->period_ns / 3);
}

bool cadence_observe(struct cadence *cadence, int64_t before_ns, int64_t after_ns, bool changed)
{
    int64_t low_ns = max_ns(cadence->poll_ns, after_ns - cadence->period_ns);
    cadence->poll_ns = before_ns;
    if (after_ns - cadence->update_ns > 10 * cadence->period_ns)
        cadence->locked = false;

    if (changed && cadence->locked) {
        place(cadence, low_ns, after_ns);
        if (cadence->gap_count < SURVEY_GAPS)
            survey(cadence, after_ns - cadence->change_ns);
    } else if (changed) {
        cadence->locked = true;
        cadence->update_ns = (low_ns + after_ns) / 2;
        cadence->timing_ns = (after_ns - low_ns) / 2;
        cadence->spread_ns = clamp_ns(cadence->timing_ns, LEAST_SPREAD_NS, cadence->period_ns / 6);
        rebase(cadence, 4);
    }
    if (changed) {
        cadence->change_ns = after_ns;
        return true;
    }

    int64_t overdue_ns = before_ns - cadence->update_ns - patience_ns(cadence);
    if (!cadence->locked || overdue_ns < cadence->period_ns)
        return false;
    /* The update repeated the value. Without news the prediction drifts, and in the end lapses. */
    int64_t cycles = overdue_ns / cadence->period_ns;
    cadence->update_ns += cycles * cadence->period_ns;
    cadence->base_cycles += cycles;
    cadence->spread_ns += cycles * cadence->period_ns / 150;
    cadence->timing_ns = cadence->spread_ns;
    cadence->locked = cadence->spread_ns <= cadence->period_ns / 5;
    return true;
}

int64_t cadence_next_ns(const struct cadence *cadence, int64_t now_ns, int64_t step_ns)
{
    int64_t period_ns = cadence->period_ns;
    bool quiet = now_ns - cadence->change_ns > QUIET_NS;
    int64_t even_ns = now_ns + max_ns(quiet ? period_ns / 3 : period_ns / 12, step_ns);
    if (!cadence->locked)
        return even_ns;

    int64_t expected_ns = cadence->update_ns + period_ns;
    int64_t lead_ns = max_ns(2 * cadence->spread_ns, step_ns / 2);
    int64_t next_ns = expected_ns - lead_ns;
    if (next_ns <= now_ns) {
        int64_t late_ns = now_ns - expected_ns - lead_ns;
        next_ns = min_ns(now_ns + max_ns(step_ns, late_ns), expected_ns + patience_ns(cadence));
        next_ns = max_ns(next_ns, now_ns + step_ns / 2);
    }
    return cadence->gap_count < SURVEY_GAPS ? min_ns(next_ns, even_ns) : next_ns;
}
