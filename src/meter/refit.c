/*
 * A fit covers all the time that is not sealed, and replaces what the fit before it found. As the
 * history is about to lose its oldest block, that block gets a last fit of its own and is sealed:
 * its findings become final, and its windows are forgotten.
 */
#include "meter/refit.h"

#include "analysis/bound.h"
#include "analysis/fit.h"
#include "base/duration.h"
#include "meter/account.h"
#include "meter/attribution.h"
#include "meter/window.h"

#include <stdlib.h>

/*
 * A fit is made each time the windows have grown by half, so all the fits together cost three times
 * the last.
 */
#define GROWTH 1.5
#define NEW_NAME_WAIT_NS (10 * NS_PER_S)
#define LONGEST_WAIT_NS (120 * NS_PER_S)
/*
 * Time is sealed in blocks as long as the history, but long enough to fit and short enough to keep
 * in memory.
 */
#define SHORTEST_BLOCK_NS (60 * NS_PER_S)
#define LONGEST_BLOCK_NS (300 * NS_PER_S)

enum { FIRST_FIT_WINDOWS = 4, MOST_RANGES = 1 << 19, BOUNDED_RANGES = 128 };

static bool has_grown(uint64_t count, uint64_t fitted_count)
{
    return (double)count >= GROWTH * (double)fitted_count + FIRST_FIT_WINDOWS;
}

bool refit_is_due(const struct attribution *attribution, const joules_window *window)
{
    const struct account *account = window->name->account;
    int64_t waited_ns = window->end_ns - attribution->fitted_ns;
    return has_grown(attribution->count + 1, attribution->fitted_count) ||
           waited_ns > LONGEST_WAIT_NS ||
           (waited_ns > NEW_NAME_WAIT_NS && has_grown(account->count + 1, account->fitted_count));
}

static struct energy_terms measure_plain(struct track *track, struct time_range range)
{
    struct curve_span span = {range.start_ns, range.end_ns, .settled = true};
    pthread_mutex_lock(&track->lock);
    struct energy_terms terms = analysis_measure(track->analysis, &span);
    pthread_mutex_unlock(&track->lock);
    return terms;
}

/* The next run of ranges that join, within `within`. False past the last. */
static bool next_joined(const struct cover *cover, size_t *next, struct time_range within,
                        struct time_range *joined)
{
    if (*next == cover->count || cover->ranges[*next].start_ns >= within.end_ns)
        return false;
    *joined = cover->ranges[(*next)++];
    while (*next < cover->count && cover->ranges[*next].start_ns < joined->end_ns + INSTANT_NS)
        joined->end_ns = cover->ranges[(*next)++].end_ns;
    *joined = (struct time_range){max_ns(joined->start_ns, within.start_ns),
                                  min_ns(joined->end_ns, within.end_ns)};
    return true;
}

/* The plain curve over a name's time, from an even choice of its ranges. */
struct plain {
    struct energy_terms terms;
    double error_j; /* A blurred edge errs the same way each time, so the bounds are added. */
};

static struct plain survey_plain(struct track *track, const struct cover *cover,
                                 struct time_range within)
{
    size_t first = cover_find(cover, within.start_ns + 1), next = first, count = 0, chosen = 0;
    struct plain plain = {0};
    struct time_range joined;
    while (next_joined(cover, &next, within, &joined))
        count++;
    next = first;
    for (size_t i = 0; next_joined(cover, &next, within, &joined); i++) {
        if (i * BOUNDED_RANGES < chosen * count)
            continue;
        chosen++;
        struct energy_terms terms = measure_plain(track, joined);
        terms_add(&plain.terms, &terms);
        plain.error_j += terms_error_j(&terms) - terms.doubt_j;
    }
    double scale = chosen ? (double)count / (double)chosen : 0;
    plain.terms.energy_j *= scale;
    plain.terms.variance_j2 *= scale;
    plain.terms.unseen_j2 *= scale;
    plain.terms.doubt_j *= scale;
    plain.error_j *= scale;
    return plain;
}

/*
 * The narrower of two bounds is used: the fit's own, or the plain curve's plus the distance from
 * it.
 */
static struct adjustment adjust(const struct finding *finding, const struct plain *plain)
{
    const struct energy_terms *terms = &plain->terms;
    double variance_j2 =
        fmin(terms->variance_j2, fmax(0, terms->unseen_j2 - finding->explained_j2));
    double fitted_j = hypot(finding->error_j, Z95 * sqrt(variance_j2));
    double plain_j = plain->error_j + fabs(finding->shift_j), error_j = fmin(fitted_j, plain_j);
    double flaw_j = fmin(finding->flaw_j + finding->unread_part * plain->error_j,
                         sqrt(plain_j * plain_j - error_j * error_j));
    double shared_j = fitted_j < plain_j ? terms->energy_j + finding->shift_j : 0;
    return (struct adjustment){finding->shift_j, error_j, flaw_j,        terms->doubt_j,
                               shared_j,         error_j, finding->cause};
}

/* Sets each account's `found`, and each device's model if they are wanted. */
static void fit_devices(joules_meter *meter, struct time_range range, struct model *models)
{
    struct attribution *attribution = &meter->ledger.attribution;
    struct account **accounts = attribution->accounts;
    size_t count = attribution->account_count;
    struct finding *findings = calloc(count + 1, sizeof *findings);
    struct timeline timeline = {0};
    for (size_t i = 0; i < count; i++)
        accounts[i]->found = (struct adjustment){0};
    for (size_t device = 0; device < meter->device_count && count > 0; device++) {
        if (!meter->devices[device].in_total)
            continue;
        if (attribution->is_per_device || !timeline.edges) {
            timeline_free(&timeline);
            timeline = attribution_timeline(meter, device, range);
        }
        for (size_t i = 0; findings && i < count; i++)
            findings[i] = (struct finding){accounts[i]->name == &meter->names.other};
        struct history_copy history = {0};
        struct model model = {0};
        bool found = findings && !timeline.failed &&
                     attribution_history(meter, device, range, &history) &&
                     fit(&timeline, &history, range, &model, findings);
        history_copy_free(&history);
        free(models ? models[device].names : model.names);
        if (models)
            models[device] = model;

        struct track *track = meter->tracks[device];
        struct finding none = {.error_j = INFINITY, .cause = CAUSE_CROWDED};
        for (size_t i = 0; i < count; i++) {
            struct plain plain = survey_plain(track, account_cover(accounts[i], device), range);
            adjustment_add(&accounts[i]->found, adjust(found ? &findings[i] : &none, &plain));
        }
    }
    timeline_free(&timeline);
    free(findings);
}

void refit(joules_meter *meter, int64_t end_ns)
{
    struct attribution *attribution = &meter->ledger.attribution;
    attribution->fitted_ns = max_ns(attribution->fitted_ns, end_ns);
    attribution->fitted_count = attribution->count;
    /*
     * Steps found in a log follow each other with no gap, and nothing says what follows the last. A
     * model cannot sharpen their edges.
     */
    const struct account *steps = meter->names.step.account;
    bool is_chain = steps && attribution->account_count == 1 && 2 * steps->joined > steps->count;
    fit_devices(meter, (struct time_range){attribution->sealed_ns, attribution->fitted_ns},
                attribution->models);
    for (size_t i = 0; i < meter->device_count; i++) {
        struct model *model = &attribution->models[i];
        if (is_chain) {
            free(model->names);
            model->names = NULL;
        }
        attribution->has_sharpened |= model->names != NULL;
    }
    pthread_mutex_lock(&meter->ledger.figures_lock);
    for (size_t i = 0; i < attribution->account_count; i++) {
        struct account *account = attribution->accounts[i];
        adjustment_add(&account->sealed, account->sealing);
        account->fitted = account->found;
        account->sealing = account->since = (struct adjustment){0};
        account->fitted_count = account->count;
        account->fitted_j = account->plain_j;
    }
    pthread_mutex_unlock(&meter->ledger.figures_lock);
}

/*
 * An open window's time is covered now, while that can be done exactly, and counted when it ends.
 */
static void carry_open_windows(joules_meter *meter, int64_t end_ns)
{
    for (joules_window *window = meter->ledger.waiting.first; window; window = window->next) {
        if (window->start_ns >= end_ns || window->summed || !window->name->account)
            continue;
        struct window_notes *notes = window_notes(window);
        struct mark *marks =
            notes && !notes->marks ? calloc(meter->device_count + 1, sizeof *marks) : NULL;
        if (marks) {
            measure_marks(meter, window->start_ns, marks);
            notes->marks = marks;
        }
        if (notes)
            account_cover_window(meter, window, (struct time_range){window->start_ns, end_ns},
                                 &notes->sealed_ns, &notes->sealed_j);
    }
}

static void seal_until(joules_meter *meter, int64_t end_ns)
{
    struct attribution *attribution = &meter->ledger.attribution;
    pthread_mutex_lock(&meter->ledger.figures_lock);
    carry_open_windows(meter, end_ns);
    pthread_mutex_unlock(&meter->ledger.figures_lock);
    fit_devices(meter, (struct time_range){attribution->sealed_ns, end_ns}, NULL);
    attribution->sealed_ns = end_ns;
    cover_forget(&attribution->blind, end_ns - FIT_REACH_NS);
    for (size_t i = 0; i < attribution->account_count; i++) {
        struct account *account = attribution->accounts[i];
        adjustment_add(&account->sealing, account->found);
        for (size_t j = 0; j < account->cover_count; j++)
            cover_forget(&account->covers[j], end_ns - FIT_REACH_NS);
    }
}

static size_t count_ranges(const struct attribution *attribution)
{
    size_t count = 0;
    for (size_t i = 0; i < attribution->account_count; i++)
        for (size_t j = 0; j < attribution->accounts[i]->cover_count; j++)
            count += attribution->accounts[i]->covers[j].count;
    return count;
}

void seal(joules_meter *meter, int64_t horizon_ns)
{
    struct attribution *attribution = &meter->ledger.attribution;
    int64_t history_ns = meter->run.history_ns, before_ns = attribution->sealed_ns;
    int64_t block_ns = clamp_ns(history_ns, SHORTEST_BLOCK_NS, LONGEST_BLOCK_NS);
    int64_t blocks = (horizon_ns - history_ns - attribution->sealed_ns) / block_ns;
    /* With nothing to fit, a gap of years in a log costs no time. */
    if (attribution->account_count == 0 && blocks > 1)
        attribution->sealed_ns += (blocks - 1) * block_ns;
    while (horizon_ns - history_ns - attribution->sealed_ns >= block_ns)
        seal_until(meter, attribution->sealed_ns + block_ns);
    if (horizon_ns - attribution->sealed_ns > 2 * FIT_REACH_NS &&
        count_ranges(attribution) > MOST_RANGES)
        seal_until(meter, horizon_ns - (horizon_ns - attribution->sealed_ns) / 4);
    if (attribution->sealed_ns > before_ns)
        refit(meter, max_ns(attribution->passed_ns, attribution->sealed_ns));
    for (size_t i = 0; meter->run.has_windows && i < meter->device_count; i++) {
        struct track *track = meter->tracks[i];
        pthread_mutex_lock(&track->lock);
        if (meter->devices[i].in_total)
            analysis_pin(track->analysis, attribution->sealed_ns - FIT_REACH_NS);
        pthread_mutex_unlock(&track->lock);
    }
}
