/*
 * Every figure is cumulative or the latest, so a newer request makes up for any that was lost, and
 * nothing is queued. A request that may be retried is sent again, after a pause that doubles, until
 * the next is due and takes its place. The main thread never touches the network.
 */
#include "net/otlp_push.h"

#include "base/duration.h"
#include "base/os.h"
#include "net/http.h"
#include "net/metrics.h"
#include "net/otlp_client.h"
#include "net/otlp_headers.h"
#include "render/message.h"

#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_INTERVAL_NS (10 * NS_PER_S)
#define LEAST_INTERVAL_NS (100 * NS_PER_MS)
#define TIMEOUT_NS (10 * NS_PER_S)
#define FIRST_BACKOFF_NS NS_PER_S
#define LONGEST_BACKOFF_NS (60 * NS_PER_S)
/* How long a slow collector may hold up our exit. */
#define LAST_PUSH_WAIT_NS NS_PER_S

/* An outcome is a reply's status, or one of these. */
enum { ACCEPTED = 0, PARTLY_ACCEPTED = 1, HELD_BACK = 2 };

struct otlp_push {
    struct otlp_client *client;
    struct text headers;
    struct metrics *metrics;
    int64_t interval_ns;

    int64_t exit_ns; /* Set before `stopping`. */
    atomic_bool stopping, ended;
    struct wakeup changed;
    atomic_int first_failure, last_outcome;
    bool first_reported, last_reported;
};

void otlp_check(const struct otlp_options *options, struct text *why)
{
    struct text headers = {0};
    if (!options->url && (options->headers.length > 0 || options->interval_ns > 0))
        text_add(why, "--otlp-header and --otlp-interval need a collector; add --otlp URL");
    else if (options->url && otlp_headers_read(&options->headers, &headers, why) && !http_missing())
        otlp_client_free(otlp_client_new(options->url, &headers, why));
    text_free(&headers);
}

/* ---- The thread ---- */

static bool may_retry(int status)
{
    return status < 0 || status == 429 || status == 502 || status == 503 || status == 504;
}

static int outcome_of(struct otlp_reply reply)
{
    return reply.status / 100 != 2 ? reply.status : reply.partial ? PARTLY_ACCEPTED : ACCEPTED;
}

/* From a half to the whole, so that a cluster's nodes do not all come back at once. */
static int64_t with_jitter_ns(int64_t backoff_ns)
{
    uint16_t random = (uint16_t)joules_now_ns();
    (void)!getentropy(&random, sizeof random);
    return backoff_ns / 2 + backoff_ns / 2 * random / UINT16_MAX;
}

/* Returns the time before which the collector wants no more. */
static int64_t push_until_stopped(struct otlp_push *push, struct text *body)
{
    const int64_t first_backoff_ns = min_ns(FIRST_BACKOFF_NS, push->interval_ns);
    int64_t due_ns = after_periods_ns(joules_now_ns(), 1, push->interval_ns), next_ns = due_ns;
    int64_t backoff_ns = first_backoff_ns, allowed_ns = 0;
    while (!wakeup_wait_for(&push->changed, &push->stopping, next_ns)) {
        if (joules_now_ns() >= due_ns) {
            due_ns = next_ns = after_periods_ns(joules_now_ns(), 1, push->interval_ns);
            if (!metrics_otlp(push->metrics, body))
                continue;
        }
        struct otlp_reply reply =
            otlp_client_post(push->client, body, joules_now_ns() + TIMEOUT_NS, &push->stopping);
        int none = ACCEPTED;
        if (!push->stopping)
            atomic_compare_exchange_strong(&push->first_failure, &none, outcome_of(reply));
        if (may_retry(reply.status)) {
            allowed_ns = joules_now_ns() + reply.retry_after_ns;
            next_ns = max_ns(allowed_ns, joules_now_ns() + with_jitter_ns(backoff_ns));
            backoff_ns = min_ns(2 * backoff_ns, LONGEST_BACKOFF_NS);
        } else {
            next_ns = due_ns;
            backoff_ns = first_backoff_ns;
        }
    }
    return allowed_ns;
}

/* It is tried once, so that a collector that is down does not hold up the exit. */
static int push_last(struct otlp_push *push, struct text *body, int64_t allowed_ns)
{
    static const atomic_bool never;
    if (allowed_ns >= push->exit_ns)
        return HELD_BACK;
    sleep_until_ns(allowed_ns);
    if (!metrics_otlp(push->metrics, body))
        return OTLP_UNANSWERED;
    return outcome_of(otlp_client_post(push->client, body, push->exit_ns, &never));
}

static void *keep_pushing(void *context)
{
    struct otlp_push *push = context;
    struct text body = {0};
    push->last_outcome = push_last(push, &body, push_until_stopped(push, &body));
    text_free(&body);
    push->ended = true;
    wakeup_signal(&push->changed);
    return NULL;
}

/* ---- The main thread ---- */

struct otlp_push *otlp_start(const struct otlp_options *options, struct metrics *metrics)
{
    static struct otlp_push only; /* Its thread is never joined. */
    struct text why = {0};
    only.metrics = metrics;
    only.last_outcome = OTLP_UNANSWERED;
    only.interval_ns = options->interval_ns ? max_ns(options->interval_ns, LEAST_INTERVAL_NS)
                                            : DEFAULT_INTERVAL_NS;
    bool started = otlp_headers_read(&options->headers, &only.headers, &why) &&
                   !only.headers.failed &&
                   (only.client = otlp_client_new(options->url, &only.headers, &why)) &&
                   thread_start_detached("joules-otlp", keep_pushing, &only);
    text_free(&why);
    return started ? &only : NULL;
}

const char *otlp_address(const struct otlp_push *push)
{
    return otlp_client_address(push->client);
}

static const char *advice_for(int outcome)
{
    if (outcome == OTLP_UNRESOLVED)
        return "its name cannot be resolved. Check the URL";
    if (outcome == OTLP_UNANSWERED)
        return "it does not answer. Check that it is up, and takes OTLP over HTTP on that port";
    if (outcome == PARTLY_ACCEPTED)
        return "it rejected some points, or warned of them. Its log says why";
    if (outcome == HELD_BACK)
        return "it had asked for a pause";
    if (may_retry(outcome))
        return "it is too busy, or cannot be reached";
    if (outcome / 100 == 3)
        return "it redirects, and joules follows no redirect. Give the final URL";
    if (outcome == 401 || outcome == 403)
        return "it refuses access. Check the headers";
    return "it refuses the request. Check the URL, and its log";
}

/* The collector's own words are left out, since they may repeat a header. */
static void add_warning(struct text *messages, const struct otlp_push *push, const char *what,
                        int outcome)
{
    struct text status = {0};
    if (outcome >= 100)
        text_printf(&status, " (HTTP %d)", outcome);
    message_add(messages, "warning: %s to the collector at %s failed%s: %s.", what,
                otlp_address(push), text_string(&status), advice_for(outcome));
    text_free(&status);
}

void otlp_collect_warnings(struct otlp_push *push, struct text *messages)
{
    if (push && push->first_failure != ACCEPTED && !push->first_reported) {
        push->first_reported = true;
        add_warning(messages, push, "a push", push->first_failure);
    }
    if (push && push->stopping && push->last_outcome != ACCEPTED && !push->last_reported) {
        push->last_reported = true;
        add_warning(messages, push, "the final push", push->last_outcome);
    }
}

void otlp_stop(struct otlp_push *push)
{
    if (!push || push->stopping)
        return;
    push->exit_ns = joules_now_ns() + LAST_PUSH_WAIT_NS;
    push->stopping = true;
    wakeup_signal(&push->changed);
    wakeup_wait_for(&push->changed, &push->ended, push->exit_ns);
}
