/*
 * A batching LLM engine on a virtual clock, which knows each request's true share. It is less kind
 * than joules' model: a step takes as long as the slower of its memory and its arithmetic, a power
 * cap slows it and makes its work cheaper, prompts join steps in chunks, and tokens arrive late.
 *
 *     virtual_server [NAME VALUE]...
 *
 * Prints a line of JSON for each request, and one for the run.
 */
#include "base/duration.h"
#include "meter/requests.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CALLS = 100000 };

static struct {
    double seed, duration_s, quiet_s, rate_hz, slots, chunk_tokens, cap_w, idle_w;
    double long_share, cached_share, unstreamed_share, cancelled_share, opaque_share;
    double counts_late, alike, size, cap_cheapens_all;
    double seldom_share;  /* Tell of their first token, and then of all the rest at the end. */
    double cached_late;   /* Say how much was cached only at the end. */
    double cached_unsaid; /* Never say it, as vLLM and SGLang by default. */
    double warmup_w;      /* In place of the idle power, until the first request. */
} set = {0, 60, 2, 6, 32, 2048, 700, 70, 0.25, 0.3, .size = 1};

struct call {
    joules_request *request;
    int64_t arrival_ns;
    double prompt, cached, wanted, computed, made;
    bool streamed, cancelled, opaque, seldom, running, done;
    double step_j, true_j, true_prompt_j, equal_j;
};

static struct call calls[MOST_CALLS];
static size_t call_count, arrived, first_live;
static joules_meter *meter;
static unsigned short dice[3];
static int64_t step_end_ns = NEVER;

static double uniform(double low, double high)
{
    return low + (high - low) * erand48(dice);
}

static double spread(double low, double high)
{
    return set.alike ? round(sqrt(low * high)) : round(exp(uniform(log(low), log(high))));
}

static void plan_calls(int64_t start_ns)
{
    for (double time_s = 0; time_s < set.duration_s && call_count < MOST_CALLS;) {
        struct call *call = &calls[call_count++];
        bool is_long = !set.alike && uniform(0, 1) < set.long_share;
        *call = (struct call){.arrival_ns = start_ns + (int64_t)((set.quiet_s + time_s) * 1e9)};
        call->prompt = is_long ? spread(2000, 12000) : spread(20, 500);
        call->wanted = is_long ? spread(5, 150) : spread(20, 600);
        call->cached =
            uniform(0, 1) < set.cached_share ? floor(uniform(0.3, 0.95) * call->prompt) : 0;
        call->computed = call->cached;
        call->opaque = uniform(0, 1) < set.opaque_share;
        call->streamed = uniform(0, 1) >= set.unstreamed_share && !call->opaque;
        call->cancelled = call->streamed && uniform(0, 1) < set.cancelled_share;
        call->seldom = set.seldom_share > 0 && uniform(0, 1) < set.seldom_share;
        /* Traffic comes in waves. */
        time_s -= log(1 - erand48(dice)) / (set.rate_hz * (1 + 0.6 * sin(time_s / 3)));
    }
}

/* Names each one `call`. */
#define EACH_LIVE() for (struct call *call = calls + first_live; call < calls + arrived; call++)

/* A model of 8 billion parameters on an H100, times `size`. */
static void begin_step(int64_t now_ns)
{
    const double active_w = 110, weights_s = 0.0065 * set.size, weights_j = 1.1 * set.size;
    double budget = set.chunk_tokens, running = 0, members = 0, open = 0;
    double arithmetic_s = 0, memory_s = weights_s, work_j = 0;
    EACH_LIVE()
    {
        running += call->running;
        open += !call->done;
    }
    EACH_LIVE()
    {
        if (!call->done && !call->running && running < set.slots && budget > 0) {
            call->running = true;
            running++;
        }
        double tokens = call->made > 0 ? 1 : fmin(budget, call->prompt - call->computed);
        call->step_j = 0;
        if (!call->running || tokens == 0)
            continue;
        double context = call->computed + tokens / 2;
        double own_s = set.size * tokens * (2.8e-5 + 1.1e-9 * context);
        double read_s = set.size * 5e-8 * context + (call->made > 0 ? 1.5e-5 : 0);
        budget -= call->made > 0 ? 0 : tokens;
        call->computed += tokens;
        call->step_j = 480 * own_s + 190 * read_s;
        arithmetic_s += own_s;
        memory_s += read_s;
        work_j += call->step_j;
        members++;
    }
    step_end_ns = NEVER;
    if (members == 0) {
        nvsim_set_power(0, set.idle_w);
        return;
    }
    /* Time beyond the least that a step takes is owed to the work in it. */
    double least_s = weights_s + 0.001, time_s = hypot(arithmetic_s, memory_s) + 0.001;
    double fixed_j = weights_j + active_w * least_s;
    double wanted_j = (fixed_j + work_j + active_w * (time_s - least_s)) * uniform(0.97, 1.03);
    double slowing = fmax(1, pow(wanted_j / time_s / (set.cap_w - set.idle_w), 0.6));
    time_s *= slowing * uniform(0.97, 1.06);
    double above_j = fmin(wanted_j, (set.cap_w - set.idle_w) * time_s);
    /* A cap lowers the cores' voltage and not the memory's, so reading the weights costs the same.
     */
    fixed_j *= set.cap_cheapens_all || slowing == 1 ? above_j / wanted_j : 1;
    EACH_LIVE()
    {
        if (call->step_j > 0)
            call->true_j += fixed_j / members + (above_j - fixed_j) * call->step_j / work_j;
        call->true_prompt_j = call->made == 0 ? call->true_j : call->true_prompt_j;
        call->equal_j += call->done ? 0 : above_j / open;
    }
    nvsim_set_power(0, set.idle_w + above_j / time_s);
    step_end_ns = now_ns + (int64_t)(time_s * 1e9);
}

static uint64_t said_cached(const struct call *call)
{
    return set.cached_unsaid ? JOULES_UNKNOWN_TOKENS : (uint64_t)call->cached;
}

static void end_call(struct call *call)
{
    call->done = true;
    call->running = false;
    if (!call->opaque && !call->cancelled) {
        joules_request_set_prompt(call->request, (uint64_t)call->prompt, said_cached(call));
        joules_request_set_output(call->request, (uint64_t)call->made);
    }
    joules_request_end(call->request,
                       call->cancelled ? JOULES_REQUEST_CANCELLED : JOULES_REQUEST_DONE);
}

static void end_step(void)
{
    EACH_LIVE()
    {
        if (call->step_j == 0 || call->computed < call->prompt)
            continue;
        call->made++;
        /* Some tokens make no chunk of their own. */
        if (call->seldom && call->made > 1)
            joules_request_tokens(call->request,
                                  call->made < call->wanted ? 0 : (uint64_t)call->made - 1);
        else if (call->streamed &&
                 (call->made == 1 || call->cancelled || !set.counts_late || uniform(0, 1) < 0.95))
            joules_request_tokens_at(call->request, 1, step_end_ns + (int64_t)uniform(0, 4e6));
        if (call->made >= call->wanted)
            end_call(call);
    }
    while (first_live < arrived && calls[first_live].done)
        first_live++;
}

static int64_t act(int64_t now_ns)
{
    if (!meter)
        return NEVER;
    bool was_idle = step_end_ns == NEVER, step_ended = step_end_ns <= now_ns;
    if (step_ended)
        end_step();
    for (; arrived < call_count && calls[arrived].arrival_ns <= now_ns; arrived++) {
        struct call *call = &calls[arrived];
        char id[32];
        snprintf(id, sizeof id, "call-%zu", arrived);
        joules_request_begin(meter, id, &call->request);
        joules_request_name(call->request, NULL, "simulated");
        if (!set.counts_late && !call->opaque)
            joules_request_set_prompt(call->request, (uint64_t)call->prompt,
                                      set.cached_late ? 0 : said_cached(call));
    }
    if (arrived == 0 && set.warmup_w > 0)
        nvsim_set_power(0, set.warmup_w);
    else if (was_idle || step_ended)
        begin_step(now_ns);
    return min_ns(step_end_ns, arrived < call_count ? calls[arrived].arrival_ns : NEVER);
}

static void print_results(void)
{
    joules_serving serving;
    struct costs costs;
    requests_summarise(meter, &serving, &costs);
    for (struct call *call = calls; call < calls + call_count; call++) {
        joules_share share = {0};
        if (joules_request_wait(call->request, 0, &share) != 0)
            exit(1);
        struct priced last = costs_price(&costs, &call->request->served.charges.terms);
        printf("{\"true_j\":%.9g,\"true_prompt_j\":%.9g,\"equal_j\":%.9g,\"prompt\":%g,\"cached\":%"
               "g,\"output\":%"
               "g,\"live_j\":%.9g,"
               "\"live_error_j\":%.9g,\"final_j\":%.9g,\"final_error_j\":%.9g,\"fitted\":%d,"
               "\"counted\":%d}\n",
               call->true_j, call->true_prompt_j, call->equal_j, call->prompt, call->cached,
               call->made, share.energy_j, share.error_j, last.energy_j, last.error_j, share.fitted,
               !isnan(share.prompt_tokens));
        joules_request_release(call->request);
    }
    printf("{\"fitted\":%d,\"misfit\":%g,\"prompt_j\":%.9g,\"prompt_error_j\":%.9g}\n",
           serving.fitted, costs.misfit, fmax(serving.prompt_energy_j, 0),
           fmax(serving.prompt_error_j, 0));
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"seed",
                                        "duration_s",
                                        "quiet_s",
                                        "rate_hz",
                                        "slots",
                                        "chunk_tokens",
                                        "cap_w",
                                        "true_idle_w",
                                        "long_share",
                                        "cached_share",
                                        "unstreamed_share",
                                        "cancelled_share",
                                        "opaque_share",
                                        "counts_late",
                                        "alike",
                                        "size",
                                        "cap_cheapens_all",
                                        "seldom_share",
                                        "cached_late",
                                        "cached_unsaid",
                                        "warmup_w"};
    joules_config *config = NULL;
    joules_config_new(&config);
    for (int i = 1; i + 1 < argc; i += 2) {
        size_t index = 0;
        while (index < sizeof names / sizeof *names && strcmp(names[index], argv[i]) != 0)
            index++;
        if (index < sizeof names / sizeof *names)
            ((double *)&set)[index] = strtod(argv[i + 1], NULL);
        else if (joules_config_set(config, argv[i], argv[i + 1]) != 0)
            return 2;
    }
    dice[1] = (unsigned short)set.seed;
    dice[2] = (unsigned short)(set.seed * 7919);
    static const struct world world = {act, NULL, NS_PER_MS};
    virtual_begin(&world);
    nvsim_set_power(0, fmax(set.idle_w, set.warmup_w));
    virtual_pass(virtual_clock.now_ns() + 2 * NS_PER_S);
    joules_meter *opened = virtual_open(config);
    plan_calls(virtual_clock.now_ns());
    meter = opened;
    virtual_wake_world();
    while (first_live < call_count)
        virtual_run(meter, virtual_clock.now_ns() + NS_PER_S);
    virtual_run(meter, virtual_clock.now_ns() + (int64_t)(set.quiet_s * 1e9));
    joules_meter_stop(meter);
    print_results();
    joules_meter_close(meter);
    joules_config_free(config);
    return 0;
}
