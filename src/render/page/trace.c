/*
 * Chrome trace events, streamed: a process for each node of each run, with a counter for each
 * device and a thread for each name of window. Slices on one thread must nest, and windows need
 * not, so those of one name that overlap get further threads ("lanes").
 */
#include "base/json.h"
#include "record/fields.h"
#include "render/message.h"
#include "render/page/page.h"
#include "render/page/parts.h"

#include <errno.h>
#include <string.h>

enum { MOST_NAMES = 64, MOST_LANES = 64 };

enum { WRITE_BYTES = 1 << 16 };

struct lane {
    int64_t tid;
    int64_t end_ns;
};

struct trace_track {
    const char *name;
    struct lane *lanes;
    size_t lane_count;
};

struct counter {
    bool in_gap, marked;
    double power_w, until_s; /* Of the last interval. */
};

struct trace {
    int fd;
    int error; /* The first errno value. */
    struct text event;
    bool has_events;
    double origin_unix_s;
    int64_t next_id; /* Of a process, a thread or an asynchronous slice. */

    const struct report *report;
    int64_t first_pid; /* That of the report's first node. */
    struct counter *counters;

    const struct record *record;
    int64_t pid;
    struct trace_track tracks[MOST_NAMES + 2]; /* Steps, the names, then all other names. */
    size_t track_count;
    struct pool pool;
};

/* A span's start is rounded apart from the offset in it, which a Unix time has no digits for. */
static int64_t trace_ns(const struct trace *trace, double start_unix_s, double offset_s)
{
    double start_ms = round((start_unix_s - trace->origin_unix_s) * 1e3);
    return llround(fmax(0, fmin(start_ms * 1e6 + offset_s * 1e9, 4e18)));
}

static struct text *begin_event(struct trace *trace, const char *phase, const char *name,
                                int64_t pid, int64_t tid, int64_t time_ns)
{
    struct text *event = &trace->event;
    text_add(event, trace->has_events ? ",\n" : "\n");
    trace->has_events = true;
    json_begin_object(event, NULL);
    json_text(event, "ph", phase);
    json_text(event, "name", name);
    json_int(event, "pid", pid);
    json_int(event, "tid", tid);
    json_number(event, "ts", (double)time_ns / 1e3, 3);
    return event;
}

static void write_events(struct trace *trace)
{
    if (trace->event.failed)
        trace->error = ENOMEM;
    if (!trace->error && !write_all(trace->fd, trace->event.bytes, trace->event.length))
        trace->error = errno;
    text_clear(&trace->event);
}

/* Closes the event's arguments too. */
static void end_event(struct trace *trace)
{
    text_add(&trace->event, "}}");
    if (trace->event.length >= WRITE_BYTES)
        write_events(trace);
}

static void add_name(struct trace *trace, const char *what, int64_t pid, int64_t tid,
                     const char *name)
{
    json_begin_object(begin_event(trace, "M", what, pid, tid, 0), "args");
    json_text(&trace->event, "name", name);
    end_event(trace);
}

/* ---- Counters ---- */

static struct text *begin_device_event(struct trace *trace, const char *phase, size_t index,
                                       const char *suffix, double time_s)
{
    const struct report_device *device = &trace->report->devices[index];
    int64_t pid = trace->first_pid + (int64_t)device->node;
    struct text name = {0};
    text_printf(&name, "%s %s", device->label, suffix);
    begin_event(trace, phase, text_string(&name), pid, pid,
                trace_ns(trace, trace->report->start_unix_s, time_s));
    text_free(&name);
    return &trace->event;
}

static void add_power_event(struct trace *trace, size_t device, double time_s, double power_w)
{
    json_begin_object(begin_device_event(trace, "C", device, "power", time_s), "args");
    json_number(&trace->event, "W", power_w, 3);
    end_event(trace);
}

/* A counter has no way to be absent, and 0 would pass for a reading. */
static void mark_gap(struct trace *trace, size_t device, double time_s)
{
    json_text(begin_device_event(trace, "i", device, "has no reading from here", time_s), "s", "p");
    json_begin_object(&trace->event, "args");
    end_event(trace);
}

static void add_interval(void *context, const struct report_interval *interval)
{
    struct trace *trace = context;
    struct counter *counter = &trace->counters[interval->device];
    double power_w = interval_power_w(interval, &counter->in_gap);
    if (isfinite(power_w)) {
        add_power_event(trace, interval->device, interval->from_s, power_w);
        *counter = (struct counter){.power_w = power_w, .until_s = interval->to_s};
    } else if (counter->in_gap && !counter->marked) {
        mark_gap(trace, interval->device, interval->from_s);
        counter->marked = true;
    }
}

/* ---- Slices ---- */

static struct trace_track *find_track(struct trace *trace, const struct record_row *row)
{
    if (row->type == ROW_STEP)
        return &trace->tracks[0];
    for (size_t i = 1; i < trace->track_count; i++)
        if (i > MOST_NAMES || strcmp(trace->tracks[i].name, row->name) == 0)
            return &trace->tracks[i];
    const char *name = trace->track_count > MOST_NAMES ? "other windows" : row->name;
    trace->tracks[trace->track_count] = (struct trace_track){pool_string(&trace->pool, name)};
    return &trace->tracks[trace->track_count++];
}

/* NULL if all are taken. */
static struct lane *find_lane(struct trace *trace, struct trace_track *track, int64_t start_ns)
{
    for (size_t i = 0; i < track->lane_count; i++)
        if (track->lanes[i].end_ns <= start_ns)
            return &track->lanes[i];
    if (track->lane_count == MOST_LANES)
        return NULL;
    struct lane *lane = POOL_ADD(&trace->pool, track->lanes, track->lane_count);
    lane->tid = trace->next_id++;
    const char *name = track->name;
    if (trace->report->record_count > 1 && trace->record->rank >= 0)
        name = pool_printf(&trace->pool, "rank %d: %s", trace->record->rank, name);
    add_name(trace, "thread_name", trace->pid, lane->tid, name);
    return lane;
}

static void add_figure(struct text *event, const char *key, double value)
{
    if (isfinite(value))
        json_float(event, key, value);
}

static void end_slice(struct trace *trace, const struct record_row *row)
{
    struct text *event = &trace->event;
    json_text(event, "cat", row->type == ROW_STEP ? "step" : "window");
    json_begin_object(event, "args");
    if (row->type == ROW_STEP)
        json_int(event, "step", row->step);
    add_figure(event, "energy_j", row->total.energy_j);
    add_figure(event, "error_j", row->total.error_j);
    add_figure(event, "avg_power_w", row->total.avg_power_w);
    add_figure(event, "peak_power_w", row->total.peak_power_w);
    add_figure(event, "units", row->units);
    if (*row->unit)
        json_text(event, "unit", row->unit);
    if (row->device >= 0)
        json_text(event, "device", trace->record->devices[row->device].id);
    add_figure(event, "count", row->count > 1 ? row->count : NAN);
    if (!row->total.complete)
        json_bool(event, "complete", false);
    if (row->metric_count > 0) {
        json_begin_object(event, "metrics");
        for (size_t i = 0; i < row->metric_count; i++)
            add_figure(event, row->metrics[i].name, row->metrics[i].value);
        json_end_object(event);
    }
    end_event(trace);
}

static void add_slice(struct trace *trace, const struct record_row *row)
{
    const char *name = row->type == ROW_STEP ? "step" : row->name;
    int64_t start_ns = trace_ns(trace, trace->record->start_unix_s, row->start_s);
    int64_t end_ns = trace_ns(trace, trace->record->start_unix_s, fmax(row->start_s, row->end_s));
    /* Rounding in the record, to a millisecond in matcha's, makes neighbours seem to overlap. */
    int64_t slack_ns = (int64_t)fmax(2e3, fmin(1.5e6, (double)(end_ns - start_ns) / 50));
    slack_ns = slack_ns < end_ns - start_ns ? slack_ns : end_ns - start_ns;
    struct lane *lane = find_lane(trace, find_track(trace, row), start_ns + slack_ns);
    if (lane) {
        start_ns = start_ns > lane->end_ns ? start_ns : lane->end_ns;
        lane->end_ns = end_ns;
        json_number(begin_event(trace, "X", name, trace->pid, lane->tid, start_ns), "dur",
                    (double)(end_ns - start_ns) / 1e3, 3);
        end_slice(trace, row);
        return;
    }
    int64_t id = trace->next_id++;
    json_int(begin_event(trace, "b", name, trace->pid, trace->pid, start_ns), "id", id);
    end_slice(trace, row);
    json_int(begin_event(trace, "e", name, trace->pid, trace->pid, end_ns), "id", id);
    end_slice(trace, row);
}

static void add_record(struct trace *trace, const struct record *record)
{
    const struct report *report = trace->report;
    size_t node = 0;
    while (node + 1 < report->node_count &&
           strcmp(report->nodes[node].hostname, record->hostname) != 0)
        node++;
    trace->record = record;
    trace->pid = trace->first_pid + (int64_t)node;
    trace->tracks[0] = (struct trace_track){"steps"};
    trace->track_count = 1;
    struct record_cursor *cursor = cursor_open(record, ROW_STEP | ROW_WINDOW);
    for (const struct record_row *row; !trace->error && (row = cursor_next(cursor));)
        add_slice(trace, row);
    cursor_close(cursor);
}

static void add_report(struct trace *trace, const struct report *report)
{
    trace->report = report;
    trace->first_pid = trace->next_id;
    trace->next_id += (int64_t)report->node_count + 1;
    for (size_t i = 0; i < report->node_count; i++)
        add_name(trace, "process_name", trace->first_pid + (int64_t)i,
                 trace->first_pid + (int64_t)i,
                 pool_printf(&trace->pool, "%s, run %s", report->nodes[i].hostname,
                             report->records[0]->run_id));

    trace->counters = pool_array(&trace->pool, report->device_count + 1, sizeof *trace->counters);
    report_each_interval(report, add_interval, trace);
    for (size_t i = 0; i < report->device_count; i++)
        if (trace->counters[i].until_s > 0)
            add_power_event(trace, i, trace->counters[i].until_s, trace->counters[i].power_w);
    for (size_t i = 0; i < report->record_count; i++)
        add_record(trace, report->records[i]);
    pool_free(&trace->pool);
}

int trace_write(int fd, const struct report *reports, size_t count)
{
    struct trace trace = {.fd = fd, .origin_unix_s = reports->start_unix_s, .next_id = 1};
    text_add(&trace.event, "{\"traceEvents\":[");
    for (size_t i = 0; i < count; i++)
        add_report(&trace, &reports[i]);
    text_add(&trace.event, "\n]");
    json_text(&trace.event, "displayTimeUnit", "ms");
    json_begin_object(&trace.event, "otherData");
    json_text(&trace.event, "version", "joules " JOULES_VERSION);
    add_stamp(&trace.event, "start",
              llround(fmax(0, fmin(trace.origin_unix_s, 9e9)) * 1e3) * 1000000);
    text_add(&trace.event, "}}\n");
    write_events(&trace);
    text_free(&trace.event);
    return trace.error;
}
