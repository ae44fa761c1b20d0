#include "steps/accounting.h"

#include "base/duration.h"
#include "net/exporter.h"
#include "render/message.h"
#include "steps/costly.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Markers closer than this are one burst. A steady stream of them is cut at the second limit. */
#define BURST_GAP_NS (5 * NS_PER_MS)
#define BURST_MAX_NS (100 * NS_PER_MS)
/* A burst after a shorter silence may only mean that we were not scheduled. */
#define BUFFERING_SILENCE_NS (50 * NS_PER_MS)
#define SCANNER_IDLE_NS (50 * NS_PER_MS)
/* The slowest sensors update every 100 ms; the rest is room for the sampler to see it. */
#define HOLD_MAX_NS (250 * NS_PER_MS)
#define AWAITED_PERIOD_NS (5 * NS_PER_MS)
/* A busy machine can show us a marker this late, which must not make a step look costly. */
#define MARKER_DELAY_S 0.015
/* Less would be printed as 0.0. */
#define LEAST_SHOWN_J 0.05

enum { MAX_METRICS = 32, BUNCHED_LINES_FOR_ADVICE = 2 };

struct interval {
    struct tally_mark mark;
    int64_t gap;
    int64_t end_ns;
    bool awaited; /* Its figure is to be shown. */
    joules_window *window;
};

struct burst {
    bool open;
    bool only_opens; /* No marker precedes it, so it starts an interval and ends none. */
    struct interval interval;
    int64_t first_ns;
    size_t plain_lines;
    struct text last_line;
};

struct tally {
    struct step_scanner *scanner;
    joules_meter *meter;
    struct tally_output output;
    bool shows_all;
    bool finished;
    int64_t idle_due_ns;

    struct burst burst;
    int64_t boundary_ns; /* The end of the previous burst. */
    int64_t backlog_ns;
    uint64_t marker_count;
    uint64_t interval_count;
    size_t bunched_lines;

    joules_collector *pending; /* Its tags are intervals, which it owns. */
    int64_t collected_ns;
    struct costly costly;
};

static void interval_free(struct interval *interval)
{
    joules_window_release(interval->window);
    free(interval);
}

/* NULL past the last. */
static struct interval *pending_at(const struct tally *tally, size_t index)
{
    return tally->pending ? joules_collector_tag(tally->pending, index) : NULL;
}

static void record_interval(struct tally *tally)
{
    const struct burst *burst = &tally->burst;
    struct interval *interval = tally->pending ? malloc(sizeof *interval) : NULL;
    if (!interval)
        return;
    *interval = burst->interval;
    joules_step_begin_at(tally->meter, interval->mark.number, (uint64_t)interval->gap,
                         tally->boundary_ns, &interval->window);
    struct step_metric metrics[MAX_METRICS];
    size_t metric_count =
        step_metrics(text_string(&burst->last_line), burst->last_line.length, metrics, MAX_METRICS);
    for (size_t i = 0; i < metric_count; i++) {
        joules_window_set_metric(interval->window, metrics[i].name, metrics[i].value);
        exporter_set_metric(metrics[i].name, metrics[i].value);
    }
    joules_window_end_at(interval->window, interval->end_ns);
    if (joules_collector_add(tally->pending, interval->window, interval) == 0)
        tally->interval_count++;
    else
        interval_free(interval);
}

static void advise_on_buffering(struct tally *tally)
{
    const struct burst *burst = &tally->burst;
    bool buffered = burst->plain_lines > 1 && tally->backlog_ns < tally->boundary_ns &&
                    burst->first_ns - tally->boundary_ns >= BUFFERING_SILENCE_NS;
    if (!buffered || !tally->output.messages)
        return;
    tally->bunched_lines += burst->plain_lines - 1;
    if (tally->bunched_lines < BUNCHED_LINES_FOR_ADVICE)
        return;
    message_add(tally->output.messages,
                "step lines arrive in bursts, and each burst is measured as one interval. If the "
                "command buffers its output, %s.",
                tally->output.burst_fix);
    tally->output.messages = NULL;
}

static void close_burst(struct tally *tally)
{
    struct burst *burst = &tally->burst;
    if (!burst->open)
        return;
    advise_on_buffering(tally);
    if (!burst->only_opens)
        record_interval(tally);
    tally->boundary_ns = burst->interval.end_ns;
    burst->open = false;
}

static bool continues_burst(const struct burst *burst, const struct step_event *event)
{
    return burst->open && event->time_ns - burst->interval.end_ns < BURST_GAP_NS &&
           event->time_ns - burst->first_ns < BURST_MAX_NS && (event->gap > 0 || burst->only_opens);
}

static void on_step(void *context, const struct step_event *event)
{
    struct tally *tally = context;
    struct burst *burst = &tally->burst;
    struct interval *interval = &burst->interval;
    if (!continues_burst(burst, event)) {
        close_burst(tally);
        burst->open = true;
        burst->only_opens = event->gap == 0;
        burst->first_ns = event->time_ns;
        burst->plain_lines = 0;
        interval->gap = 0;
    }
    tally->marker_count += !event->is_repeat;
    burst->plain_lines += !event->is_bar;
    text_clear(&burst->last_line);
    text_add_bytes(&burst->last_line, event->text, event->text_bytes);

    bool line_is_open = !event->is_bar && !event->is_late && !tally->finished;
    interval->mark = (struct tally_mark){event->number, event->stream, event->line_end_offset};
    if (__builtin_add_overflow(interval->gap, event->gap, &interval->gap))
        interval->gap = INT64_MAX;
    interval->end_ns = event->time_ns;
    interval->awaited =
        tally->output.show && !burst->only_opens && (line_is_open || !tally->output.holds_lines);
}

struct tally *tally_new(const char *pattern)
{
    char why[256] = "out of memory";
    struct tally *tally = calloc(1, sizeof *tally);
    if (tally)
        tally->scanner = step_scanner_new(pattern, on_step, tally, why, sizeof why);
    if (tally && tally->scanner)
        return tally;
    say("%s%s", pattern ? "--step-pattern: " : "", why);
    free(tally);
    return NULL;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    for (size_t i = 0; pending_at(tally, i); i++)
        interval_free(pending_at(tally, i));
    joules_collector_free(tally->pending);
    step_scanner_free(tally->scanner);
    costly_free(&tally->costly);
    text_free(&tally->burst.last_line);
    free(tally);
}

void tally_use_rule(struct tally *tally, step_rule *rule, void *context)
{
    step_scanner_use_rule(tally->scanner, rule, context);
    tally->shows_all = true;
}

void tally_start(struct tally *tally, joules_meter *meter, struct tally_output output)
{
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    if (!run.scope[0])
        output.show = NULL; /* Nothing is measured, so no line need wait. */
    tally->meter = meter;
    joules_collector_new(meter, &tally->pending);
    tally->output = output;
    tally->boundary_ns = joules_now_ns();
    tally->idle_due_ns = INT64_MAX;
}

void tally_feed(struct tally *tally, enum step_stream stream, const char *bytes, size_t length)
{
    if (tally->finished)
        return;
    int64_t now_ns = joules_now_ns();
    tally->idle_due_ns = now_ns + SCANNER_IDLE_NS;
    step_scanner_feed(tally->scanner, stream, bytes, length, now_ns);
}

void tally_note_backlog(struct tally *tally)
{
    tally->backlog_ns = joules_now_ns();
}

static void show_figure(struct tally *tally, const struct interval *interval,
                        const joules_result *result)
{
    double step_j = result->energy_j / (double)interval->gap;
    if (!interval->awaited || isnan(step_j) || (step_j < LEAST_SHOWN_J && !tally->shows_all))
        return;
    char suffix[TALLY_SUFFIX_BYTES];
    snprintf(suffix, sizeof suffix, " energy:%.1fJ/step avg_power:%.0fW peak_power:%.0fW%s", step_j,
             result->avg_power_w, result->peak_power_w, result->complete ? "" : " complete:false");
    tally->output.show(tally->output.context, &interval->mark, suffix);
}

static void use_figure(struct tally *tally, const struct interval *interval,
                       const joules_result *result)
{
    double gap = (double)interval->gap, step_j = result->energy_j / gap;
    double doubt_j = result->error_j + result->avg_power_w * MARKER_DELAY_S;
    if (result->complete && step_j > 0)
        costly_add(&tally->costly, (struct costly_step){interval->mark.number, interval->gap,
                                                        step_j, doubt_j / gap});
    show_figure(tally, interval, result);
    exporter_add_step(interval->window, interval->mark.number, interval->gap);
}

static void collect_settled(struct tally *tally)
{
    void *interval = NULL;
    joules_result result;
    while (pending_at(tally, 0) &&
           joules_collector_take(tally->pending, 0, &interval, &result, NULL) == 0) {
        use_figure(tally, interval, &result);
        interval_free(interval);
    }
}

static const struct interval *first_awaited(const struct tally *tally)
{
    for (size_t i = 0; pending_at(tally, i); i++)
        if (pending_at(tally, i)->awaited)
            return pending_at(tally, i);
    return NULL;
}

static int64_t collect_due_ns(const struct tally *tally)
{
    if (!pending_at(tally, 0))
        return INT64_MAX;
    return tally->collected_ns + (first_awaited(tally) ? AWAITED_PERIOD_NS : BURST_MAX_NS);
}

/* A figure that is not settled would differ from the record's, so an overdue line goes bare. */
static void drop_overdue_holds(struct tally *tally, int64_t now_ns)
{
    for (size_t i = 0; tally->output.holds_lines && pending_at(tally, i); i++) {
        struct interval *interval = pending_at(tally, i);
        if (!interval->awaited || now_ns - interval->end_ns <= HOLD_MAX_NS)
            continue;
        joules_result result;
        if (tally->shows_all && joules_window_peek(interval->window, &result, NULL) == 0)
            show_figure(tally, interval, &result);
        interval->awaited = false;
    }
}

static int64_t burst_due_ns(const struct tally *tally)
{
    return tally->burst.open ? tally->burst.interval.end_ns + BURST_GAP_NS : INT64_MAX;
}

int tally_update(struct tally *tally)
{
    int64_t now_ns = joules_now_ns();
    if (now_ns >= tally->idle_due_ns) {
        tally->idle_due_ns = INT64_MAX;
        step_scanner_idle(tally->scanner);
    }
    if (now_ns >= burst_due_ns(tally))
        close_burst(tally);
    if (now_ns >= collect_due_ns(tally) || tally->finished) {
        tally->collected_ns = now_ns;
        if (first_awaited(tally)) /* A peek makes the sampler hurry. */
            joules_window_peek(first_awaited(tally)->window, NULL, NULL);
        collect_settled(tally);
        drop_overdue_holds(tally, now_ns);
    }
    int64_t due_ns = min_ns(tally->idle_due_ns, min_ns(burst_due_ns(tally), collect_due_ns(tally)));
    return (int)clamp_ns((due_ns - now_ns) / NS_PER_MS + 1, 0, INT_MAX);
}

static struct interval *first_held(struct tally *tally, enum step_stream stream)
{
    for (size_t i = 0;; i++) {
        struct interval *pending = pending_at(tally, i);
        struct interval *interval = pending ? pending : &tally->burst.interval;
        if ((pending || tally->burst.open) && interval->awaited && interval->mark.stream == stream)
            return interval;
        if (!pending)
            return NULL;
    }
}

uint64_t tally_first_hold(struct tally *tally, enum step_stream stream)
{
    const struct interval *interval = first_held(tally, stream);
    return interval ? interval->mark.line_end_offset : TALLY_NO_HOLD;
}

void tally_drop_first_hold(struct tally *tally, enum step_stream stream)
{
    struct interval *interval = first_held(tally, stream);
    if (interval)
        interval->awaited = false;
}

void tally_finish(struct tally *tally)
{
    tally->finished = true;
    tally->idle_due_ns = INT64_MAX;
    step_scanner_finish(tally->scanner);
    close_burst(tally);
}

void tally_report(struct tally *tally, struct text *out)
{
    collect_settled(tally);
    if (tally->marker_count == 0)
        message_add(out, "no steps were found. 'joules steps --explain LOG' shows what is found in "
                         "a saved log, and --step-pattern describes other formats.");
    else if (tally->marker_count == 1)
        message_add(out,
                    "only step %" PRId64 " was found, and a step is measured from the marker "
                    "before it. 'joules steps --explain LOG' shows what is found in a log.",
                    tally->burst.interval.mark.number);
    else if (tally->interval_count == 0)
        message_add(out, "%" PRIu64 " steps were found, but with no time between them to measure.",
                    tally->marker_count);
    costly_report(&tally->costly, out);
}
