#include "meter/requests.h"

#include "base/duration.h"
#include "meter/measure.h"

#include <math.h>
#include <stdlib.h>

/* The idle power is also looked for in this much time before the first request. */
#define LOOK_BACK_NS (10 * NS_PER_S)
/* Counts are awaited for no longer than this, so that other requests can settle. */
#define PROMPT_WAIT_NS (300 * NS_PER_S)

int request_begin(joules_meter *meter, joules_request **out)
{
    *out = NULL;
    if (meter_forked(meter))
        return JOULES_EFORKED;
    if (meter->run.stop_ns != NEVER)
        return JOULES_ESTOPPED;
    joules_request *request = malloc(sizeof *request);
    if (!request)
        return JOULES_ENOMEM;
    struct requests *requests = &meter->requests;
    bool followed = requests->followed < MOST_FOLLOWED_REQUESTS;
    *out = request;
    *request = (joules_request){.meter = meter,
                                .references = followed ? 2 : 1,
                                .followed = followed,
                                .start_ns = meter->run.clock->now_ns(),
                                .first_ns = NEVER,
                                .last_ns = NEVER,
                                .end_ns = NEVER,
                                .prompt_tokens = NAN,
                                .cached_tokens = NAN,
                                .output_tokens = NAN};
    if (!followed) {
        requests->unfollowed++;
        return 0;
    }
    if (!meter->run.has_windows) {
        meter->run.has_windows = true;
        wakeup_signal(&meter->demand);
    }
    requests->followed++;
    request->next = requests->inbox;
    while (!atomic_compare_exchange_weak(&requests->inbox, &request->next, request))
        continue;
    return 0;
}

void request_end(joules_request *request, joules_outcome outcome)
{
    joules_outcome open = JOULES_REQUEST_OPEN;
    if (!atomic_compare_exchange_strong(&request->outcome, &open, outcome))
        return;
    request->end_ns = max_ns(meter_now_ns(request->meter), request->start_ns);
    if (!request->followed)
        request->meter->requests.unfollowed_ended++;
}

void request_unref(joules_request *request)
{
    if (--request->references > 0)
        return;
    served_free(&request->served);
    free(request->id);
    free(request->model);
    free(request);
}

void requests_init(struct requests *requests, double idle_w)
{
    pthread_mutex_init(&requests->lock, NULL);
    requests->batching.given_idle_w = idle_w > 0 ? idle_w : NAN;
    requests->costs.idle_w = requests->batching.costs.idle_w = requests->batching.given_idle_w;
}

void requests_free(struct requests *requests)
{
    for (joules_request *request = requests->inbox, *next; request; request = next) {
        next = request->next;
        request_unref(request);
    }
    for (struct served *served = requests->batching.first, *next; served; served = next) {
        next = served->next;
        request_unref((joules_request *)served);
    }
    batching_free(&requests->batching);
    pthread_mutex_destroy(&requests->lock);
}

static void collect_inbox(joules_meter *meter)
{
    struct batching *batching = &meter->requests.batching;
    joules_request *oldest = NULL, *next = NULL;
    for (joules_request *at = atomic_exchange(&meter->requests.inbox, NULL); at; at = next) {
        next = at->next;
        at->next = oldest;
        oldest = at;
    }
    if (oldest && batching->divided_ns == 0)
        batching->divided_ns = max_ns(meter->run.start_ns, oldest->start_ns - LOOK_BACK_NS);
    for (joules_request *request = oldest; request; request = request->next) {
        request->served.start_ns = max_ns(request->start_ns, batching->divided_ns);
        request->served.first_ns = request->served.end_ns = NEVER;
        batching_add(batching, &request->served);
    }
}

/* The end is read first, so that the counts which are read after it are the last. */
static void look_at(joules_request *request)
{
    struct served *served = &request->served;
    if (served->end_ns != NEVER)
        return;
    if (request->meter->finished)
        request_end(request, JOULES_REQUEST_CANCELLED);
    int64_t end_ns = request->meter->finished ? min_ns(request->end_ns, request->meter->run.stop_ns)
                                              : request->end_ns;
    served->end_ns = max_ns(end_ns, served->start_ns + 1);
    served->prompt_tokens = request->prompt_tokens;
    served->cached_tokens = request->cached_tokens;
    served->output_tokens = request->output_tokens;
    uint64_t tokens = request->tokens;
    if (tokens == 0)
        return;
    /* The caller's times may be wrong, and the counts must stay in order. */
    int64_t latest_ns = min_ns(served->end_ns, meter_now_ns(request->meter));
    size_t count = served->count_count;
    if (count == 0)
        served->first_ns = clamp_ns(request->first_ns, served->start_ns, latest_ns);
    int64_t last_ns = clamp_ns(
        request->last_ns, count ? served->counts[count - 1].time_ns : served->first_ns, latest_ns);
    if (count == 0 || end_ns != NEVER ||
        last_ns - served->counts[count - 1].time_ns >= SLICE_NS / 2)
        served_count(served, last_ns, (double)tokens);
}

static void take_energy(joules_meter *meter)
{
    struct requests *requests = &meter->requests;
    uint64_t ended = requests->unfollowed_ended, unfollowed = requests->unfollowed;
    if (unfollowed != ended || unfollowed != requests->unfollowed_seen)
        requests->crowded_until_ns = meter->run.clock->now_ns();
    if (unfollowed > 0 && requests->unfollowed_seen == 0)
        notices_warn(
            &meter->run.notices, "meter", "too-many-requests",
            "End each request as soon as it is done, and give no more than 10,000 per second.",
            "over 65,536 requests were waiting for their shares, so some have none and "
            "the others are incomplete");
    requests->unfollowed_seen = unfollowed;

    int64_t horizon_ns = meter->finished ? meter->run.stop_ns : meter_horizon_ns(meter);
    for (int64_t start_ns; (start_ns = batching_reached_ns(&requests->batching)) < horizon_ns;) {
        int64_t end_ns = min_ns(start_ns + SLICE_NS, horizon_ns);
        if (end_ns < start_ns + SLICE_NS && !meter->finished)
            break;
        joules_result total;
        measure(meter, &(struct span){start_ns, end_ns, .energy_only = true}, &total, NULL);
        struct slice slice = {total.energy_j, total.error_j, end_ns,
                              total.complete && start_ns >= requests->crowded_until_ns};
        if (!batching_add_slice(&requests->batching, slice))
            break;
    }
}

static void settle(struct requests *requests, joules_request *request)
{
    const struct served *served = &request->served;
    struct priced priced = batching_share(&requests->batching, served);
    double seen = served->count_count ? served->counts[served->count_count - 1].count : NAN;
    double duration_s = seconds(served->end_ns - served->start_ns);
    request->share = (joules_share){
        priced.energy_j,
        priced.error_j,
        priced.idle_energy_j,
        duration_s,
        served->first_ns == NEVER ? NAN : seconds(served->first_ns - served->start_ns),
        served->prompt_tokens,
        served->cached_tokens,
        isnan(served->output_tokens) ? seen : served->output_tokens,
        served->charges.terms.open_s > 0 ? duration_s / served->charges.terms.open_s : NAN,
        request->start_ns,
        request->outcome,
        !served->charges.is_guessed,
        !served->charges.is_incomplete && isfinite(priced.energy_j)};
    request_sums_add(&requests->sums, &request->share, &served->charges.terms);
}

static void advance(joules_meter *meter)
{
    struct requests *requests = &meter->requests;
    struct batching *batching = &requests->batching;
    collect_inbox(meter);
    if (batching->divided_ns == 0)
        return;
    take_energy(meter);
    for (struct served *served = batching->first; served; served = served->next)
        look_at((joules_request *)served);

    int64_t now_ns = meter_now_ns(meter);
    bool is_crowded = requests->followed > MOST_FOLLOWED_REQUESTS / 2;
    struct served *settled = batching_advance(batching,
                                              meter->finished ? INT64_MAX
                                              : is_crowded    ? now_ns
                                                              : now_ns - PROMPT_WAIT_NS,
                                              requests->is_awaited);
    pthread_mutex_lock(&requests->lock);
    requests->costs = batching->costs;
    for (struct served *served = settled; served; served = served->next)
        settle(requests, (joules_request *)served);
    pthread_mutex_unlock(&requests->lock);

    for (struct served *next; settled; settled = next) {
        joules_request *request = (joules_request *)settled;
        next = settled->next;
        if (meter->listener.request)
            meter->listener.request(meter->listener.context, request);
        served_free(settled);
        request->settled = true;
        requests->followed--;
        request_unref(request);
    }
}

void requests_tick(joules_meter *meter)
{
    advance(meter);
    meter->requests.is_final = meter->finished;
}

void requests_summarise(joules_meter *meter, joules_serving *serving, struct costs *costs_out)
{
    struct requests *requests = &meter->requests;
    pthread_mutex_lock(&requests->lock);
    struct request_sums sums = requests->sums;
    struct costs costs = requests->costs;
    pthread_mutex_unlock(&requests->lock);
    if (costs_out)
        *costs_out = costs;

    joules_result total;
    measure(meter,
            &(struct span){meter->run.start_ns, meter_now_ns(meter), .whole_run = true,
                           .energy_only = true},
            &total, NULL);
    struct priced all =
        isnan(total.energy_j) ? (struct priced){NAN, NAN, NAN} : request_sums_price(&sums, &costs);
    struct token_energy tokens = {0};
    token_energy_add(&tokens, &sums, &costs, false);
    struct per_token each = token_energy_each(&tokens, false);
    struct bounded output = costs.fitted ? each.output : each.whole;
    double idle_j = isnan(total.energy_j) ? NAN : costs.idle_w * total.duration_s;
    *serving = (joules_serving){(uint64_t)sums.count,
                                requests->unfollowed,
                                sums.has_prompt_count ? sums.prompt_tokens : NAN,
                                sums.has_output_count ? sums.output_tokens : NAN,
                                all.energy_j,
                                all.error_j,
                                each.prompt.energy_j * tokens.prompt_tokens,
                                each.prompt.error_j * tokens.prompt_tokens,
                                each.prompt.energy_j,
                                each.prompt.error_j,
                                output.energy_j,
                                output.error_j,
                                costs.idle_w,
                                idle_j,
                                total.energy_j - all.energy_j - fmax(idle_j, 0),
                                costs.fitted,
                                total.complete && !sums.is_incomplete && requests->unfollowed == 0};
}
