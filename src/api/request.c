/* The public calls on a request. */
#include "base/duration.h"
#include "meter/measure.h"
#include "meter/meter.h"
#include "meter/requests.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_open(const joules_request *request)
{
    return request &&
           atomic_load_explicit(&request->outcome, memory_order_relaxed) == JOULES_REQUEST_OPEN;
}

/* A name is set once, so that the ledger can read it without a lock. */
static int set_name(char *_Atomic *place, const char *name)
{
    if (!name)
        return 0;
    if (*place || strlen(name) > NAME_LENGTH_LIMIT)
        return JOULES_EINVAL;
    *place = strdup(name);
    return *place ? 0 : JOULES_ENOMEM;
}

int joules_request_begin(joules_meter *meter, const char *id, joules_request **request)
{
    *request = NULL;
    if (id && strlen(id) > NAME_LENGTH_LIMIT)
        return JOULES_EINVAL;
    int error = request_begin(meter, request);
    /* Short of memory it goes without its name, since its energy must not go to the others. */
    if (!error)
        set_name(&(*request)->id, id);
    return error;
}

int joules_request_name(joules_request *request, const char *id, const char *model)
{
    if (!is_open(request))
        return JOULES_EINVAL;
    int error = set_name(&request->id, id), other = set_name(&request->model, model);
    return error ? error : other;
}

int joules_request_set_prompt(joules_request *request, uint64_t tokens, uint64_t cached_tokens)
{
    double cached = cached_tokens == JOULES_UNKNOWN_TOKENS ? NAN : (double)cached_tokens;
    if (!is_open(request) || cached > (double)tokens)
        return JOULES_EINVAL;
    atomic_store_explicit(&request->cached_tokens, cached, memory_order_relaxed);
    atomic_store_explicit(&request->prompt_tokens, (double)tokens, memory_order_release);
    return 0;
}

int joules_request_set_output(joules_request *request, uint64_t tokens)
{
    if (!is_open(request))
        return JOULES_EINVAL;
    atomic_store_explicit(&request->output_tokens, (double)tokens, memory_order_release);
    return 0;
}

void joules_request_tokens_at(joules_request *request, uint64_t count, int64_t time_ns)
{
    if (!is_open(request) || count == 0)
        return;
    uint64_t before = atomic_load_explicit(&request->tokens, memory_order_relaxed);
    if (before == 0)
        atomic_store_explicit(&request->first_ns, time_ns, memory_order_relaxed);
    atomic_store_explicit(&request->last_ns, time_ns, memory_order_relaxed);
    atomic_store_explicit(&request->tokens, before + count, memory_order_release);
}

void joules_request_tokens(joules_request *request, uint64_t count)
{
    if (is_open(request))
        joules_request_tokens_at(request, count, request->meter->run.clock->now_ns());
}

void joules_request_end(joules_request *request, joules_outcome outcome)
{
    if (is_open(request) && outcome != JOULES_REQUEST_OPEN)
        request_end(request, outcome == JOULES_REQUEST_DONE || outcome == JOULES_REQUEST_CANCELLED
                                 ? outcome
                                 : JOULES_REQUEST_FAILED);
}

int joules_request_wait(joules_request *request, int64_t timeout_ns, joules_share *share)
{
    if (!request)
        return JOULES_EINVAL;
    joules_meter *meter = request->meter;
    if (meter_forked(meter))
        return JOULES_EFORKED;
    if (is_open(request))
        return JOULES_EOPEN;
    if (!request->followed)
        return JOULES_ENODATA;
    int64_t began_ns = meter->run.clock->now_ns();
    /* The flag is read first, since the last requests settle just before it is set. */
    for (bool is_final; is_final = meter->requests.is_final, !request->settled;) {
        if (is_final) /* It began just as the meter stopped. */
            return JOULES_ENODATA;
        int64_t now_ns = meter->run.clock->now_ns(), left_ns = timeout_ns - (now_ns - began_ns);
        if (timeout_ns <= 0 || left_ns <= 0)
            return JOULES_ETIMEDOUT;
        meter->requests.is_awaited = true;
        meter_hurry(meter);
        meter_sleep(meter, &meter->progress, wakeup_count(&meter->progress),
                    now_ns + min_ns(left_ns, 20 * NS_PER_MS));
    }
    *share = request->share;
    return 0;
}

void joules_request_release(joules_request *request)
{
    joules_request_end(request, JOULES_REQUEST_CANCELLED);
    if (request)
        request_unref(request);
}

int joules_meter_serving(joules_meter *meter, joules_serving *serving)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    requests_summarise(meter, serving, NULL);
    return 0;
}
