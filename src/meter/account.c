#include "meter/account.h"

#include "base/array.h"
#include "base/duration.h"
#include "meter/window.h"

#include <stdlib.h>

struct account *account_of(joules_meter *meter, struct name *name)
{
    struct attribution *attribution = &meter->ledger.attribution;
    if (name->account)
        return name->account;
    struct account *account = calloc(1, sizeof *account);
    struct cover *covers = calloc(1 + meter->device_count, sizeof *covers);
    pthread_mutex_lock(&meter->ledger.figures_lock);
    if (account && covers &&
        ARRAY_RESERVE(attribution->accounts, attribution->account_capacity,
                      attribution->account_count + 1)) {
        *account = (struct account){name, (int)attribution->account_count, covers, 1};
        name->account = attribution->accounts[attribution->account_count++] = account;
    } else {
        free(account);
        free(covers);
    }
    pthread_mutex_unlock(&meter->ledger.figures_lock);
    return name->account;
}

void account_free(struct account *account)
{
    for (size_t i = 0; i < account->cover_count; i++)
        cover_free(&account->covers[i]);
    free(account->covers);
    free(account);
}

void adjustment_add(struct adjustment *sum, struct adjustment part)
{
    sum->shift_j += part.shift_j;
    sum->error_j += part.error_j;
    sum->flaw_j += part.flaw_j;
    sum->doubt_j += part.doubt_j;
    sum->shared_j += part.shared_j;
    if (part.worst_j > sum->worst_j) {
        sum->worst_j = part.worst_j;
        sum->cause = part.cause;
    }
}

void account_cover_window(joules_meter *meter, const joules_window *window, struct time_range range,
                          int64_t *duration_ns, double *plain_j)
{
    struct account *account = window->name->account;
    int only = window->device;
    while (only != ALL_DEVICES && account->cover_count <= meter->device_count)
        account->incomplete |=
            !cover_copy(&account->covers[account->cover_count++], account->covers);
    meter->ledger.attribution.is_per_device |= only != ALL_DEVICES;

    struct time_range rest = range, gap;
    while (cover_next_gap(account->covers, &rest, &gap))
        *duration_ns += gap.end_ns - gap.start_ns;
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!meter->devices[i].in_total || (only != ALL_DEVICES && (size_t)only != i))
            continue;
        for (rest = range; cover_next_gap(account_cover(account, i), &rest, &gap);)
            *plain_j += measure_plain_j(meter, i, gap);
        if (account->cover_count > 1)
            account->incomplete |= !cover_add(&account->covers[1 + i], range);
    }
    account->incomplete |= !cover_add(account->covers, range);
}

static uint64_t turns_of(const joules_window *window)
{
    return window->gap ? window->gap : window->summed ? window->summed : 1;
}

static void add_units(joules_meter *meter, struct account *account, const joules_window *window,
                      double plain_j)
{
    if (!(window->units > 0))
        return;
    if (account->units > 0 && account->unit != window->unit && !account->has_mixed_units) {
        account->has_mixed_units = true;
        notices_warn(&meter->run.notices, "meter", "units", "Give them all one unit, or two names.",
                     "%s count their work in different units, so they have no energy per unit",
                     window->gap ? "steps" : "windows of one name");
    }
    account->unit = window->unit;
    account->units += window->units;
    account->with_units_j += plain_j;
    account->with_units_turns += turns_of(window);
    joules_result alone = *window->results;
    if (!window->summed)
        measure(meter,
                &(struct span){window->start_ns, window->end_ns,
                               window->notes ? window->notes->marks : NULL, .energy_only = true,
                               .only = window->device + 1},
                &alone, NULL);
    account->with_units_error_j += alone.error_j;
}

/* A window of the same name, settled or not, lies around all of it. */
static bool is_enclosed(joules_meter *meter, const joules_window *window)
{
    struct time_range rest = {window->start_ns, window->end_ns}, gap;
    bool enclosed = !cover_next_gap(window->name->account->covers, &rest, &gap);
    for (const joules_window *other = meter->ledger.waiting.first; other && !enclosed;
         other = other->next)
        enclosed = other->name == window->name && !other->summed &&
                   other->start_ns <= window->start_ns && other->end_ns >= window->end_ns;
    return enclosed;
}

/* Summed windows are on no timeline, so their time is only known not to exceed their span. */
static void add_summed(joules_meter *meter, struct account *account, const joules_window *window)
{
    const joules_result *total = window->results;
    int64_t span_ns = window->end_ns - window->start_ns;
    double part = fmin(1, (double)span_ns / (double)max_ns(1, window->summed_ns));
    meter->ledger.summed_windows += window->summed;
    if (is_enclosed(meter, window))
        return;
    account->duration_ns += min_ns(span_ns, window->summed_ns);
    if (isnan(total->energy_j))
        return;
    account->plain_j += part * total->energy_j;
    double error_j = account->summed.error_j + part * total->error_j;
    account->summed = (struct adjustment){0, error_j, .worst_j = error_j, CAUSE_SUMMED};
}

static void add_followed(joules_meter *meter, struct account *account, const joules_window *window,
                         double shift_j, struct late_edges late)
{
    const joules_result *total = window->results;
    const struct cover *cover = account->covers;
    struct time_range range = {window->start_ns, window->end_ns};
    account->joined += cover->count > 0 && cover->ranges[cover->count - 1].end_ns == range.start_ns;
    double sensor_error_j = total->error_j - late_error_j(late);
    int64_t before_ns = account->duration_ns;
    account_cover_window(meter, window, range, &account->duration_ns, &account->plain_j);
    double part = (double)(account->duration_ns - before_ns) /
                  (double)max_ns(1, range.end_ns - range.start_ns);
    if (window->notes) {
        account->duration_ns += window->notes->sealed_ns;
        account->plain_j += window->notes->sealed_j;
    }
    if (isnan(total->energy_j))
        return;
    /* No fit will come back to time that has been sealed. */
    if (window->is_incomplete)
        adjustment_add(&account->sealed, (struct adjustment){.flaw_j = part * sensor_error_j});
    /*
     * The latest fit already covers the part of a window that was open then, unless the window came
     * late.
     */
    int64_t fitted_ns = meter->ledger.attribution.fitted_ns;
    double unfitted = 1;
    if (!window->is_late && range.start_ns < fitted_ns)
        unfitted = fmax(0, seconds(range.end_ns - fitted_ns)) / fmax(1e-9, total->duration_s);
    double error_j = window->device == ALL_DEVICES ? part * sensor_error_j : sensor_error_j;
    adjustment_add(&account->since, (struct adjustment){part * unfitted * shift_j, error_j});
}

static void chain_add(struct step_chain *chain, const joules_window *step, struct late_edges late)
{
    bool joins = chain->end_ns == step->start_ns;
    chain->late.start_j += joins ? 0 : late.start_j;
    chain->late.end_j += late.end_j - (joins ? chain->last_end_j : 0);
    chain->end_ns = step->end_ns;
    chain->last_end_j = late.end_j;
}

void account_add(joules_meter *meter, const joules_window *window, double shift_j,
                 struct late_edges late)
{
    struct account *account = window->name->account;
    const joules_result *total = window->results;
    if (account->count == 0 || window->start_ns < account->start_ns)
        account->start_ns = window->start_ns;
    uint64_t turns = turns_of(window);
    account->count += window->summed ? window->summed : 1;
    account->turns += turns;
    account->incomplete |= !total->complete;
    if (window->summed)
        add_summed(meter, account, window);
    else
        add_followed(meter, account, window, shift_j, late);
    /* A rank counts its units of work even if another rank measures its devices. */
    if (meter->device_count == 0)
        add_units(meter, account, window, 0);
    if (isnan(total->energy_j))
        return;

    /* A device that was lost before the run began is missing from every window alike. */
    bool whole = true;
    for (size_t i = 0; i < meter->device_count; i++)
        whole &= total[1 + i].complete || !meter->devices[i].in_total;
    double plain_j = total->energy_j - shift_j;
    account->measured = true;
    account->windows_j += plain_j;
    chain_add(&account->chain, window, late);
    if (!whole)
        return;
    account->complete_turns += turns;
    account->complete_j += plain_j;
    chain_add(&account->complete_chain, window, late);
    add_units(meter, account, window, plain_j);
}
