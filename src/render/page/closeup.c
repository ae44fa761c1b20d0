/*
 * What the chart of power shows from close up: single readings, and a lane of bands for the steps
 * and for each of the main phases. A long run has too many of either, so it gets as many as fit,
 * from just before its first step on. Elsewhere it has only the bands that are wide enough to show
 * in the whole chart.
 */
#include "base/json.h"
#include "render/page/parts.h"

enum {
    READING_BUDGET = 60000, /* At about 7 bytes each. */
    BAND_BUDGET = 12000,    /* At up to 16 bytes each. Half of it is for wide ones. */
    READINGS_PER_S = 50,
    PHASE_LANES = 6,
};

#define WIDE_SHARE 0.001

struct closeup_series {
    struct text edges_ms, watts; /* JSON arrays. */
    int64_t end_ms;
    size_t count;
};

struct closeup {
    const struct report *report;
    double from_s, to_s;
    const size_t *row_of;
    struct closeup_series *rows;
    size_t row_count, most_each;
    bool has_readings;
};

static int64_t milliseconds(double time_s)
{
    return llround(fmax(0, fmin(time_s, 1e12)) * 1e3);
}

static void add_edge(struct closeup_series *series, int64_t time_ms)
{
    json_int(&series->edges_ms, NULL, time_ms - series->end_ms);
    series->end_ms = time_ms;
    series->count++;
}

static void add_reading(void *context, const struct report_interval *reading)
{
    struct closeup *closeup = context;
    size_t row = closeup->row_of[reading->device];
    if (row >= closeup->row_count)
        return;
    struct closeup_series *series = &closeup->rows[row];
    int64_t from_ms = milliseconds(reading->from_s), to_ms = milliseconds(reading->to_s);
    if (to_ms <= series->end_ms || to_ms == from_ms)
        return;
    if (series->count >= closeup->most_each) {
        closeup->to_s = fmin(closeup->to_s, reading->from_s);
        return;
    }
    if (series->count == 0 || from_ms > series->end_ms) {
        if (series->count > 0)
            json_text(&series->watts, NULL, NULL);
        add_edge(series, from_ms);
    }
    double power_w = reading->energy_j / (reading->to_s - reading->from_s);
    json_number(&series->watts, NULL, power_w, power_w < 10 ? 2 : power_w < 100);
    add_edge(series, to_ms);
    closeup->has_readings = true;
}

/* `items` begins with its bracket, so that the JSON writer has placed its commas. It is freed. */
static void add_array(struct text *json, const char *key, struct text *items)
{
    json_begin_array(json, key);
    text_add(json, items->length > 0 ? items->bytes + 1 : "");
    json_end_array(json);
    json->failed |= items->failed;
    text_free(items);
}

static void add_readings(struct text *json, struct closeup *closeup, struct pool *pool)
{
    closeup->rows = POOL_NEW(pool, struct closeup_series, closeup->row_count);
    for (size_t i = 0; i < closeup->row_count; i++) {
        json_begin_array(&closeup->rows[i].edges_ms, NULL);
        json_begin_array(&closeup->rows[i].watts, NULL);
    }
    report_each_reading(closeup->report, closeup->from_s, closeup->to_s, add_reading, closeup);
    struct text all = {0};
    json_begin_array(&all, NULL);
    double end_s = 0;
    for (size_t i = 0; i < closeup->row_count; i++) {
        end_s = fmax(end_s, (double)closeup->rows[i].end_ms / 1e3);
        json_begin_object(&all, NULL);
        add_array(&all, "edges_ms", &closeup->rows[i].edges_ms);
        add_array(&all, "watts", &closeup->rows[i].watts);
        json_end_object(&all);
    }
    if (!closeup->has_readings) {
        text_free(&all);
        return;
    }
    /* A killed run's readings end before its last sample. */
    closeup->to_s = end_s < closeup->to_s - 0.002 ? end_s : closeup->to_s;
    json_begin_object(json, "closeup");
    json_number(json, "from_s", closeup->from_s, 3);
    json_number(json, "to_s", closeup->to_s, 3);
    add_array(json, "series", &all);
    json_end_object(json);
}

struct band_lane {
    const char *name; /* NULL for the steps. */
    struct text starts_ms, lengths_ms, steps;
    int64_t start_ms;
};

struct band_lanes {
    struct band_lane items[1 + PHASE_LANES];
    size_t count;
    size_t room[2]; /* For narrow bands, and for wide ones. */
    bool lacks_some;
    double end_s; /* Of the last narrow one. */
};

static void add_bands(struct band_lanes *lanes, const struct closeup *closeup,
                      const struct record *record)
{
    const struct report *report = closeup->report;
    double offset_s = record->start_unix_s - report->start_unix_s;
    struct record_cursor *cursor = cursor_open(record, ROW_STEP | ROW_WINDOW);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct band_lane *lane = lanes->items, *end = lane + lanes->count;
        while (row->type == ROW_WINDOW && ++lane < end && strcmp(lane->name, row->name) != 0) {
        }
        if (lane == end)
            continue;
        double from_s = offset_s + row->start_s, to_s = offset_s + row->end_s;
        bool wide = to_s - from_s >= WIDE_SHARE * (report->end_unix_s - report->start_unix_s);
        if (lanes->room[wide] == 0 || !(wide || to_s > closeup->from_s)) {
            lanes->lacks_some = true;
            continue;
        }
        lanes->room[wide]--;
        lanes->end_s = wide ? lanes->end_s : fmax(lanes->end_s, to_s);
        json_int(&lane->starts_ms, NULL, milliseconds(from_s) - lane->start_ms);
        lane->start_ms = milliseconds(from_s);
        json_int(&lane->lengths_ms, NULL, milliseconds(to_s) - lane->start_ms);
        if (!lane->name)
            json_int(&lane->steps, NULL, row->step);
    }
    cursor_close(cursor);
}

static void add_lanes(struct text *json, struct text *caption, const struct closeup *closeup,
                      size_t most)
{
    const struct report *report = closeup->report;
    struct band_lanes lanes = {.count = 1, .room = {most / 2, most / 2}};
    for (size_t i = 0; i < report->phase_count; i++)
        if (report_phase_is_among_costliest(report, i, PHASE_LANES))
            lanes.items[lanes.count++].name = report->phases[i].name;
    for (size_t i = 0; i < lanes.count; i++) {
        json_begin_array(&lanes.items[i].starts_ms, NULL);
        json_begin_array(&lanes.items[i].lengths_ms, NULL);
        json_begin_array(&lanes.items[i].steps, NULL);
    }
    /* Ranks that run side by side go through their steps together, so one speaks for all. */
    const struct record *shown = NULL;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        if (record->step_rows + record->window_rows > 0 &&
            !(shown && records_concurrent(shown, record)))
            add_bands(&lanes, closeup, shown = record);
    }
    json_begin_array(json, "lanes");
    for (struct band_lane *lane = lanes.items; lane < lanes.items + lanes.count; lane++) {
        if (lane->starts_ms.length > 1) {
            json_begin_object(json, NULL);
            json_text(json, "name", lane->name ? lane->name : "steps");
            add_array(json, "starts_ms", &lane->starts_ms);
            add_array(json, "lengths_ms", &lane->lengths_ms);
            if (!lane->name)
                add_array(json, "steps", &lane->steps);
            json_end_object(json);
        }
        text_free(&lane->starts_ms);
        text_free(&lane->lengths_ms);
        text_free(&lane->steps);
    }
    json_end_array(json);
    if (lanes.lacks_some && lanes.end_s > 0)
        markup(caption, " Short steps and windows have bands only from %t to %t.", closeup->from_s,
               lanes.end_s);
    else if (lanes.lacks_some)
        markup(caption, " Some steps and windows have no band.");
}

void chart_add_closeup(struct text *json, struct text *caption, const struct section *section,
                       const size_t *row_of, size_t row_count)
{
    const struct report *report = section->report;
    double span_s = report->end_unix_s - report->start_unix_s, first_step_s = NAN;
    for (size_t i = 0; i < report->record_count; i++)
        first_step_s = fmin(first_step_s, report->records[i]->start_unix_s - report->start_unix_s +
                                              report->records[i]->before_steps.duration_s);
    size_t each = allowance(section, READING_BUDGET, 1000) / (row_of ? row_count : 1);
    double length_s = fmin(span_s, (double)each / READINGS_PER_S);
    double from_s = fmin(fmax(0, first_step_s - length_s / 10), span_s - length_s);
    struct closeup closeup = {report,
                              from_s,
                              from_s + length_s,
                              row_of,
                              .row_count = row_count,
                              .most_each = each + each / 10};
    struct pool pool = {0};
    if (row_of)
        add_readings(json, &closeup, &pool);
    pool_free(&pool);

    if (closeup.has_readings && closeup.from_s == 0 && closeup.to_s >= span_s) {
        text_clear(caption);
        markup(caption, "Zoom in to see each reading. Those that share a pixel are shown as their "
                        "mean, and the shading is their range.");
    } else if (closeup.has_readings) {
        markup(caption, " From %t to %t it zooms to single readings.", closeup.from_s,
               closeup.to_s);
    }
    add_lanes(json, caption, &closeup, allowance(section, BAND_BUDGET, 200));
}
