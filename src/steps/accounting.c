#include "steps/accounting.h"

#include "api/session.h"
#include "base/duration.h"
#include "render/message.h"
#include "steps/costly.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Markers closer than this are one burst. A steady stream of them is cut at the second limit. */
#define BURST_GAP_NS (5 * NS_PER_MS)
#define BURST_MAX_NS (100 * NS_PER_MS)
/* A burst is blamed on buffering only after this much silence: we may not have been scheduled. */
#define BUFFERING_SILENCE_NS (50 * NS_PER_MS)
#define SCANNER_IDLE_NS (50 * NS_PER_MS)
/* The slowest sensors update every 100 ms; the rest is room for the sampler to see it. */
#define HOLD_MAX_NS (250 * NS_PER_MS)
#define AWAITED_PERIOD_NS (5 * NS_PER_MS)
/* A busy machine can show us a marker this late, which must not make a step look costly. */
#define MARKER_DELAY_S 0.015
/* Less would be printed as 0.0. */
#define LEAST_SHOWN_J 0.05

enum { MAX_METRICS = 32, SUFFIX_BYTES = 128, BUNCHED_LINES_FOR_ADVICE = 2 };

struct step_interval {
    struct step_marker marker;
    int64_t gap;
    int64_t end_ns, delay_ns;
    bool awaited; /* Its figure is to be shown. */
    joules_window *window;
};

struct burst {
    bool open;
    bool only_opens; /* No marker precedes it, so it starts an interval and ends none. */
    struct step_interval interval;
    int64_t first_ns;
    size_t plain_lines;
    struct text last_line;
};

struct step_accounting {
    struct step_scanner *scanner;
    joules_meter *meter;
    struct step_display display;
    struct step_listener listener;
    bool shows_all;
    bool finished;
    int64_t start_ns, idle_due_ns;

    struct burst burst;
    int64_t boundary_ns; /* The end of the previous burst. */
    int64_t boundary_delay_ns;
    int64_t backlog_ns;
    uint64_t marker_count;
    uint64_t interval_count;
    size_t bunched_lines;

    joules_collector *pending; /* Its tags are intervals, which it owns. */
    int64_t collected_ns;
    struct costly costly;
};

static void interval_free(struct step_interval *interval)
{
    joules_window_release(interval->window);
    free(interval);
}

/* NULL past the last. */
static struct step_interval *pending_at(const struct step_accounting *accounting, size_t index)
{
    return accounting->pending ? joules_collector_tag(accounting->pending, index) : NULL;
}

static void record_interval(struct step_accounting *accounting)
{
    const struct burst *burst = &accounting->burst;
    struct step_interval *interval = accounting->pending ? malloc(sizeof *interval) : NULL;
    if (!interval)
        return;
    *interval = burst->interval;
    joules_step_begin_at(accounting->meter, interval->marker.number, (uint64_t)interval->gap,
                         accounting->boundary_ns, &interval->window);
    struct step_metric metrics[MAX_METRICS];
    size_t metric_count =
        step_metrics(text_string(&burst->last_line), burst->last_line.length, metrics, MAX_METRICS);
    for (size_t i = 0; i < metric_count; i++) {
        joules_window_set_metric(interval->window, metrics[i].name, metrics[i].value);
        if (accounting->listener.metric)
            accounting->listener.metric(accounting->listener.context, metrics[i].name,
                                        metrics[i].value);
    }
    session_set_delays(interval->window, accounting->boundary_delay_ns, interval->delay_ns);
    joules_window_end_at(interval->window, interval->end_ns);
    if (joules_collector_add(accounting->pending, interval->window, interval) == 0)
        accounting->interval_count++;
    else
        interval_free(interval);
}

static void advise_on_buffering(struct step_accounting *accounting)
{
    const struct burst *burst = &accounting->burst;
    bool buffered = burst->plain_lines > 1 && accounting->backlog_ns < accounting->boundary_ns &&
                    burst->first_ns - accounting->boundary_ns >= BUFFERING_SILENCE_NS;
    if (!buffered || !accounting->display.messages)
        return;
    accounting->bunched_lines += burst->plain_lines - 1;
    if (accounting->bunched_lines < BUNCHED_LINES_FOR_ADVICE)
        return;
    message_add(accounting->display.messages,
                "step lines arrive in bursts, and each burst is measured as one interval. If the "
                "command buffers its output, %s.",
                accounting->display.burst_fix);
    accounting->display.messages = NULL;
}

static void close_burst(struct step_accounting *accounting)
{
    struct burst *burst = &accounting->burst;
    if (!burst->open)
        return;
    advise_on_buffering(accounting);
    if (!burst->only_opens)
        record_interval(accounting);
    accounting->boundary_ns = burst->interval.end_ns;
    accounting->boundary_delay_ns = burst->interval.delay_ns;
    burst->open = false;
}

static bool continues_burst(const struct burst *burst, const struct step_event *event)
{
    return burst->open && event->time_ns - burst->interval.end_ns < BURST_GAP_NS &&
           event->time_ns - burst->first_ns < BURST_MAX_NS && (event->gap > 0 || burst->only_opens);
}

static void on_step(void *context, const struct step_event *event)
{
    struct step_accounting *accounting = context;
    struct burst *burst = &accounting->burst;
    struct step_interval *interval = &burst->interval;
    if (!continues_burst(burst, event)) {
        close_burst(accounting);
        burst->open = true;
        burst->only_opens = event->gap == 0;
        burst->first_ns = event->time_ns;
        burst->plain_lines = 0;
        interval->gap = 0;
    }
    accounting->marker_count += !event->is_repeat;
    burst->plain_lines += !event->is_bar;
    text_clear(&burst->last_line);
    text_add_bytes(&burst->last_line, event->text, event->text_bytes);

    bool line_is_open = !event->is_bar && !event->is_late && !accounting->finished;
    interval->marker = (struct step_marker){event->number, event->stream, event->line_end_offset};
    if (__builtin_add_overflow(interval->gap, event->gap, &interval->gap))
        interval->gap = INT64_MAX;
    interval->end_ns = event->time_ns;
    interval->delay_ns = event->delay_ns;
    interval->awaited = accounting->display.show && !burst->only_opens &&
                        (line_is_open || !accounting->display.holds_lines);
}

struct step_accounting *accounting_new(const char *pattern)
{
    char why[256] = "out of memory";
    struct step_accounting *accounting = calloc(1, sizeof *accounting);
    if (accounting)
        accounting->scanner = step_scanner_new(pattern, on_step, accounting, why, sizeof why);
    if (accounting && accounting->scanner)
        return accounting;
    say("%s%s", pattern ? "--step-pattern: " : "", why);
    free(accounting);
    return NULL;
}

void accounting_free(struct step_accounting *accounting)
{
    if (!accounting)
        return;
    for (size_t i = 0; pending_at(accounting, i); i++)
        interval_free(pending_at(accounting, i));
    joules_collector_free(accounting->pending);
    step_scanner_free(accounting->scanner);
    costly_free(&accounting->costly);
    text_free(&accounting->burst.last_line);
    free(accounting);
}

void accounting_use_rule(struct step_accounting *accounting, step_rule *rule, void *context)
{
    step_scanner_use_rule(accounting->scanner, rule, context);
    accounting->shows_all = true;
}

void accounting_start(struct step_accounting *accounting, joules_meter *meter,
                      struct step_display display, struct step_listener listener)
{
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    if (!run.scope[0])
        display.show = NULL; /* Nothing is measured, so no line need wait. */
    accounting->meter = meter;
    joules_collector_new(meter, &accounting->pending);
    accounting->display = display;
    accounting->listener = listener;
    accounting->start_ns = accounting->boundary_ns = session_now_ns(accounting->meter);
    accounting->idle_due_ns = INT64_MAX;
}

void accounting_feed(struct step_accounting *accounting, enum step_stream stream, const char *bytes,
                     size_t length, int64_t written_after_ns)
{
    if (accounting->finished)
        return;
    int64_t now_ns = session_now_ns(accounting->meter);
    step_scanner_set_delay(accounting->scanner,
                           now_ns - clamp_ns(written_after_ns, accounting->start_ns, now_ns));
    accounting->idle_due_ns = now_ns + SCANNER_IDLE_NS;
    step_scanner_feed(accounting->scanner, stream, bytes, length, now_ns);
}

void accounting_note_backlog(struct step_accounting *accounting)
{
    accounting->backlog_ns = session_now_ns(accounting->meter);
}

static void show_figure(struct step_accounting *accounting, const struct step_interval *interval,
                        const joules_result *result)
{
    double step_j = result->energy_j / (double)interval->gap;
    if (!interval->awaited || isnan(step_j) || (step_j < LEAST_SHOWN_J && !accounting->shows_all))
        return;
    char suffix[SUFFIX_BYTES];
    snprintf(suffix, sizeof suffix, " energy:%.1fJ/step avg_power:%.0fW peak_power:%.0fW%s", step_j,
             result->avg_power_w, result->peak_power_w, result->complete ? "" : " complete:false");
    accounting->display.show(accounting->display.context, &interval->marker, suffix);
}

static void use_figure(struct step_accounting *accounting, const struct step_interval *interval,
                       const joules_result *result)
{
    double gap = (double)interval->gap, step_j = result->energy_j / gap;
    double error_j = result->error_j + result->avg_power_w * MARKER_DELAY_S;
    if (result->complete && step_j > 0)
        costly_add(&accounting->costly, (struct costly_step){interval->marker.number, interval->gap,
                                                             step_j, error_j / gap});
    show_figure(accounting, interval, result);
    if (accounting->listener.step)
        accounting->listener.step(accounting->listener.context, interval->window,
                                  interval->marker.number, interval->gap);
}

static void collect_settled(struct step_accounting *accounting)
{
    void *interval = NULL;
    joules_result result;
    while (pending_at(accounting, 0) &&
           joules_collector_take(accounting->pending, 0, &interval, &result, NULL) == 0) {
        use_figure(accounting, interval, &result);
        interval_free(interval);
    }
}

static const struct step_interval *first_awaited(const struct step_accounting *accounting)
{
    for (size_t i = 0; pending_at(accounting, i); i++)
        if (pending_at(accounting, i)->awaited)
            return pending_at(accounting, i);
    return NULL;
}

static int64_t collect_due_ns(const struct step_accounting *accounting)
{
    if (!pending_at(accounting, 0))
        return INT64_MAX;
    return accounting->collected_ns +
           (first_awaited(accounting) ? AWAITED_PERIOD_NS : BURST_MAX_NS);
}

/* A figure that is not settled would differ from the record's, so an overdue line gets none. */
static void drop_overdue_holds(struct step_accounting *accounting, int64_t now_ns)
{
    for (size_t i = 0; accounting->display.holds_lines && pending_at(accounting, i); i++) {
        struct step_interval *interval = pending_at(accounting, i);
        if (!interval->awaited || now_ns - interval->end_ns <= HOLD_MAX_NS)
            continue;
        joules_result result;
        if (accounting->shows_all && joules_window_peek(interval->window, &result, NULL) == 0)
            show_figure(accounting, interval, &result);
        interval->awaited = false;
    }
}

static int64_t burst_due_ns(const struct step_accounting *accounting)
{
    return accounting->burst.open ? accounting->burst.interval.end_ns + BURST_GAP_NS : INT64_MAX;
}

int64_t accounting_update(struct step_accounting *accounting)
{
    int64_t now_ns = session_now_ns(accounting->meter);
    if (now_ns >= accounting->idle_due_ns) {
        accounting->idle_due_ns = INT64_MAX;
        step_scanner_idle(accounting->scanner);
    }
    if (now_ns >= burst_due_ns(accounting))
        close_burst(accounting);
    if (now_ns >= collect_due_ns(accounting) || accounting->finished) {
        accounting->collected_ns = now_ns;
        if (first_awaited(accounting)) /* A peek makes the sampler hurry. */
            joules_window_peek(first_awaited(accounting)->window, NULL, NULL);
        collect_settled(accounting);
        drop_overdue_holds(accounting, now_ns);
    }
    return min_ns(accounting->idle_due_ns,
                  min_ns(burst_due_ns(accounting), collect_due_ns(accounting)));
}

static struct step_interval *first_held(struct step_accounting *accounting, enum step_stream stream)
{
    for (size_t i = 0;; i++) {
        struct step_interval *pending = pending_at(accounting, i);
        struct step_interval *interval = pending ? pending : &accounting->burst.interval;
        if ((pending || accounting->burst.open) && interval->awaited &&
            interval->marker.stream == stream)
            return interval;
        if (!pending)
            return NULL;
    }
}

uint64_t accounting_first_hold(struct step_accounting *accounting, enum step_stream stream)
{
    const struct step_interval *interval = first_held(accounting, stream);
    return interval ? interval->marker.line_end_offset : ACCOUNTING_NO_HOLD;
}

void accounting_drop_first_hold(struct step_accounting *accounting, enum step_stream stream)
{
    struct step_interval *interval = first_held(accounting, stream);
    if (interval)
        interval->awaited = false;
}

void accounting_finish(struct step_accounting *accounting)
{
    accounting->finished = true;
    accounting->idle_due_ns = INT64_MAX;
    step_scanner_finish(accounting->scanner);
    close_burst(accounting);
}

void accounting_report(struct step_accounting *accounting, struct text *out)
{
    collect_settled(accounting);
    if (accounting->marker_count == 0)
        message_add(out, "no steps were found. 'joules steps --explain LOG' shows what is found in "
                         "a saved log, and --step-pattern describes other formats.");
    else if (accounting->marker_count == 1)
        message_add(out,
                    "only step %" PRId64 " was found, and a step is measured from the marker "
                    "before it. 'joules steps --explain LOG' shows what is found in a log.",
                    accounting->burst.interval.marker.number);
    else if (accounting->interval_count == 0)
        message_add(out, "%" PRIu64 " steps were found, but with no time between them to measure.",
                    accounting->marker_count);
    costly_report(&accounting->costly, out);
}
