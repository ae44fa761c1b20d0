/*
 * A server's requests. A row has the share that was known when it settled, so each is priced again
 * by its record's last fit. Each record is one server, and they add up.
 */
#include "merge/merge.h"

/* Records that overlap by less than this ran in turn. */
#define OVERLAP_SLACK_S 0.25

/* Prices terms that are a row's own figures: with an idle power of 1 W, seconds are joules. */
static const struct costs own_figures = {.idle_w = 1};

static const struct costs *costs_of(const struct record *record)
{
    return record->serving ? &record->serving->costs : &own_figures;
}

static struct report_request price(const struct report *report, const struct report_input *input,
                                   const struct record_row *row)
{
    const struct record *record = input->record;
    struct report_request request = {record, *row->request,
                                     record->start_unix_s - report->start_unix_s + row->start_s};
    joules_share *share = &request.is.share;
    struct share_terms *terms = &request.is.terms;
    if (record->serving && request.is.has_terms) {
        struct priced priced = costs_price(costs_of(record), terms);
        share->energy_j = priced.energy_j;
        share->error_j = priced.error_j;
        share->idle_energy_j = priced.idle_energy_j;
        share->fitted &= record->serving->costs.fitted || terms->at_stake_j == 0;
    } else {
        *terms =
            (struct share_terms){.measured_j = share->energy_j,
                                 .sensor_error_j = share->error_j,
                                 .open_s = record->serving ? 0 : fmax(share->idle_energy_j, 0)};
    }
    if (!input->has_shares)
        share->energy_j = share->error_j = share->idle_energy_j = terms->measured_j = NAN;
    share->complete &= !isnan(share->energy_j);
    return request;
}

static void each_of_input(const struct report *report, const struct report_input *input,
                          void (*visit)(void *context, const struct report_request *request),
                          void *context)
{
    if (input->record->request_rows == 0)
        return;
    struct record_cursor *cursor = cursor_open(input->record, ROW_REQUEST);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct report_request request = price(report, input, row);
        visit(context, &request);
    }
    cursor_close(cursor);
}

void report_each_request(const struct report *report,
                         void (*visit)(void *context, const struct report_request *request),
                         void *context)
{
    for (size_t i = 0; i < report->record_count; i++)
        each_of_input(report, &report->inputs[i], visit, context);
}

/* Two servers on one device each divided all of its energy, and nothing says whose it was. */
static void find_usable_shares(struct report *report)
{
    struct report_input **latest =
        POOL_NEW(report->pool, struct report_input *, report->device_count);
    for (size_t n = 0; n < report->record_count; n++) {
        struct report_input *input = &report->inputs[n];
        const struct record *record = input->record;
        if (record->request_rows == 0 || !*record->scope)
            continue;
        input->has_shares = input->same_scope;
        if (!input->same_scope)
            report_warn(report,
                        "requests have shares only of the scope that was recorded, which is %s",
                        record->scope);
        for (size_t i = 0; i < record->device_count; i++) {
            struct report_input **other = &latest[input->devices[i]];
            if (!record->devices[i].in_total)
                continue;
            double other_end_s = *other ? record_end_unix_s((*other)->record) : -INFINITY;
            if (other_end_s > record->start_unix_s + OVERLAP_SLACK_S) {
                input->has_shares = (*other)->has_shares = false;
                report_warn(report, "two servers measured the same device at once, so their "
                                    "requests have no shares; give each its own with --gpus");
            }
            if (record_end_unix_s(record) > other_end_s)
                *other = input;
        }
    }
}

struct request_tally {
    struct report_serving *serving;
    struct request_sums all, by_crowd[REPORT_CROWDS]; /* Of one record. */
    struct quantiles energies_j[2];                   /* Without and with idle. */
    struct moments moments[2];
};

static void count_request(void *context, const struct report_request *request)
{
    struct request_tally *tally = context;
    const joules_share *share = &request->is.share;
    request_sums_add(&tally->all, share, &request->is.terms);
    struct report_serving *serving = tally->serving;
    bool has_failed = strcmp(request->is.outcome, "failed") == 0;
    serving->cancelled += strcmp(request->is.outcome, "cancelled") == 0;
    serving->failed += has_failed;
    serving->uncounted += isnan(share->prompt_tokens + share->output_tokens) != 0;
    serving->unknown_caches += !isnan(share->prompt_tokens) && isnan(share->cached_tokens);
    serving->prompt_tokens = plus(serving->prompt_tokens, share->prompt_tokens);
    serving->cached_tokens = plus(serving->cached_tokens, share->cached_tokens);
    serving->output_tokens = plus(serving->output_tokens, share->output_tokens);
    /* A server that refuses many requests would otherwise seem cheap. */
    if (!share->complete || (has_failed && !(share->output_tokens > 0)))
        return;
    const double energies_j[] = {share->energy_j, share->energy_j + fmax(share->idle_energy_j, 0)};
    for (size_t i = 0; i < 2; i++) {
        quantiles_add(&tally->energies_j[i], energies_j[i]);
        moments_add(&tally->moments[i], energies_j[i]);
    }
    if (share->concurrency >= 0.5) {
        double crowd = fmin(ceil(log2(round(share->concurrency))), REPORT_CROWDS - 1);
        request_sums_add(&tally->by_crowd[(size_t)crowd], share, &request->is.terms);
    }
}

static void add_record(struct report *report, struct request_tally *tally,
                       const struct record *record)
{
    struct report_serving *serving = tally->serving;
    const struct costs *costs = costs_of(record);
    const struct request_sums *sums = &tally->all;
    struct priced priced = request_sums_price(sums, costs);
    serving->count += sums->count;
    serving->total.complete &= !sums->is_incomplete;
    result_add(&serving->total, priced.energy_j, priced.error_j);
    token_energy_add(&serving->tokens, sums, costs, false);
    for (size_t i = 0; i < REPORT_CROWDS; i++) {
        struct report_crowd *crowd = &serving->crowds[i];
        const struct request_sums *some = &tally->by_crowd[i];
        crowd->count += some->count;
        crowd->energy_j += some->count ? request_sums_price(some, costs).energy_j : 0;
        token_energy_add(&crowd->tokens, some, costs, true);
    }
    if (isnan(priced.energy_j))
        return;
    bool knows_idle = record->serving ? !isnan(costs->idle_w) : priced.idle_energy_j > 0;
    serving->includes_idle |= !knows_idle;
    if (knows_idle) {
        serving->open_idle_j = plus(serving->open_idle_j, priced.idle_energy_j);
        serving->idle_j =
            plus(serving->idle_j,
                 record->serving ? costs->idle_w * record->total.duration_s : priced.idle_energy_j);
    }
    if (record->serving && record->serving->unfollowed_requests > 0) {
        serving->unfollowed += record->serving->unfollowed_requests;
        serving->total.complete = false;
    }
    if (record->serving && record->ended && record->serving->requests > sums->count)
        report_warn(report, "%s lacks %.0f of its requests, whose energy is unexplained",
                    record->path, record->serving->requests - sums->count);
}

void merge_requests(struct report *report)
{
    struct report_serving *serving = &report->serving;
    *serving =
        (struct report_serving){.total = result_unknown(), .idle_j = NAN, .open_idle_j = NAN};
    serving->prompt_tokens = serving->cached_tokens = serving->output_tokens = NAN;
    find_usable_shares(report);
    struct request_tally tally = {serving};
    for (size_t i = 0; i < report->record_count; i++) {
        if (report->records[i]->request_rows == 0)
            continue;
        if (!serving->crowds)
            serving->crowds = POOL_NEW(report->pool, struct report_crowd, REPORT_CROWDS);
        tally.all = (struct request_sums){0};
        memset(tally.by_crowd, 0, sizeof tally.by_crowd);
        each_of_input(report, &report->inputs[i], count_request, &tally);
        add_record(report, &tally, report->records[i]);
    }
    serving->total.complete &= !report->lacks_part;
    serving->unexplained_j =
        report->total.energy_j - serving->total.energy_j - fmax(serving->idle_j, 0);
    for (size_t i = 0; i < 2; i++) {
        struct quantiles *energies_j = &tally.energies_j[i];
        serving->each[i] =
            (struct request_spread){tally.moments[i].count ? tally.moments[i].mean : NAN,
                                    quantiles_at(energies_j, 0.5), quantiles_at(energies_j, 0.05),
                                    quantiles_at(energies_j, 0.95), quantiles_at(energies_j, 0.99)};
        quantiles_free(energies_j);
    }
}
