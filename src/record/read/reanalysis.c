/* A replay writes each row again, and its figures replace those of the recorded row. */
#include "record/read/reanalysis.h"

#include "record/models.h"
#include "record/read/members.h"
#include "record/replay.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALL_ROWS = (ROW_READINGS << 1) - 1 };

/* No run is longer, and sums of such times stay in range. */
#define LONGEST_S 1e9

struct row_place {
    struct source_file *source; /* NULL once the row has been written. */
    struct position at;
};

struct reanalysis {
    const struct record *record;
    FILE *out;
    struct pool pool;
    struct lines lines;
    struct replay_setup setup;
    struct replay_window *windows;
    int64_t *samples_ns;
    struct row_place *window_places, *sample_places, end;
    size_t sample_place_count;
    int64_t duration_ns; /* Negative unless the readings reach the end of the run. */
};

static int64_t member_ns(const json_t *object, const char *key)
{
    return llround(fmax(0, fmin(json_number_value(json_object_get(object, key)), LONGEST_S)) * 1e9);
}

static uint64_t member_count(const json_t *object, const char *key)
{
    return (uint64_t)clamp_ns(json_integer_value(json_object_get(object, key)), 0,
                              (int64_t)(LONGEST_S * 1e9));
}

static json_t *load(const char *bytes, size_t length)
{
    return json_loadb(bytes, length, 0, NULL);
}

/* ---- Writing ---- */

static void merge_figures(json_t *row, const json_t *fresh)
{
    static const char *const figures[] = {
        "total_energy_j",     "energy_j",          "energy_wh",       "error_j",
        "complete",           "power_w",           "avg_power_w",     "peak_power_w",
        "energy_per_step_j",  "energy_per_unit_j", "device_energy_j", "step_energy_j",
        "mean_step_energy_j", "outside_energy_j",  "total_samples",   "source",
        "counter_energy_j",   "counter_checked_j", "counter_agrees",  "step_energy_error_j",
        "mean_step_error_j",  "step_cause",        "error_per_unit_j"};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        if (json_object_set(row, figures[i], json_object_get(fresh, figures[i])) != 0)
            json_object_del(row, figures[i]);
    for (int list = 0; list < 2; list++) {
        const char *key = list ? "gpus" : "devices";
        for (size_t i = 0; i < json_array_size(json_object_get(row, key)); i++)
            merge_figures(json_array_get(json_object_get(row, key), i),
                          json_array_get(json_object_get(fresh, key), i));
    }
}

static void write_line(FILE *out, const struct line *line)
{
    fwrite(line->bytes, 1, line->length, out);
    fputc('\n', out);
}

static void write_row(struct reanalysis *reanalysis, struct row_place *place, const json_t *fresh)
{
    struct line line;
    reanalysis->lines.source = place->source;
    reanalysis->lines.next = place->at;
    if (!place->source || !lines_next(&reanalysis->lines, &line))
        return;
    place->source = NULL;
    json_t *row = fresh ? load(line.bytes, line.length) : NULL;
    if (!row) {
        write_line(reanalysis->out, &line);
        return;
    }
    merge_figures(row, fresh);
    json_dumpf(row, reanalysis->out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    fputc('\n', reanalysis->out);
    json_decref(row);
}

static void take_row(void *context, size_t number, const struct text *text)
{
    struct reanalysis *reanalysis = context;
    json_t *fresh = load(text->bytes, text->length);
    size_t windows = reanalysis->setup.window_count;
    if (number != SIZE_MAX)
        write_row(reanalysis,
                  number < windows ? &reanalysis->window_places[number]
                                   : &reanalysis->sample_places[number - windows],
                  fresh);
    else if (strcmp(member_string(fresh, "type"), "phase") == 0)
        fputs(text_string(text), reanalysis->out);
    else
        write_row(reanalysis, &reanalysis->end, fresh);
    json_decref(fresh);
}

static void copy_rows(const struct record *record, unsigned types, FILE *out)
{
    struct record_cursor *cursor = cursor_open(record, types);
    struct source_file *source = NULL;
    for (const struct line *line; (line = cursor_next_line(cursor, &source));)
        write_line(out, line);
    cursor_close(cursor);
}

/* ---- Reading ---- */

static bool read_model(const json_t *model, struct channel *channel)
{
    for (const struct model_field *field = model_fields; field->key; field++) {
        const json_t *given = json_object_get(model, field->key);
        void *value = (char *)channel + field->offset;
        double number = json_number_value(given);
        if (field->type == MODEL_FLAG)
            *(bool *)value = json_is_true(given);
        else if (field->type == MODEL_FIGURE)
            *(double *)value = number;
        else
            *(int64_t *)value = json_integer_value(given);
        if ((field->type == MODEL_FIGURE && (number < 0 || number > 1e12)) ||
            (field->type == MODEL_TIME && number != 0 && (number < 1e3 || number > 3600e9)))
            return false;
    }
    return json_is_object(model) && (channel->period_ns == 0 || channel->period_ns >= NS_PER_MS);
}

static const char *read_start(struct reanalysis *reanalysis, const json_t *row)
{
    const struct record *record = reanalysis->record;
    const json_t *given = json_object_get(row, "analysis"),
                 *models = json_object_get(given, "models");
    if (!given)
        return "it has no readings";
    struct replay_setup *setup = &reanalysis->setup;
    struct replay_device *devices =
        pool_array(&reanalysis->pool, record->device_count + 1, sizeof *devices);
    *setup = (struct replay_setup){devices,
                                   record->device_count,
                                   SOURCE_AUTO,
                                   0,
                                   (int64_t)member_count(given, "start_ns"),
                                   max_ns(NS_PER_S, (int64_t)member_count(given, "history_ns")),
                                   max_ns(1, (int64_t)member_count(given, "interval_ns")),
                                   wall_ns_of(record->start_unix_s),
                                   member_bool(given, "lost_at_start", false),
                                   {record->run_id, record->session},
                                   .take = take_row,
                                   .context = reanalysis};
    setup->origin_ns = setup->start_ns - (int64_t)member_count(given, "lead_ns");
    for (enum source source = 0; source < SOURCE_AUTO; source++)
        if (strcmp(member_string(given, "source"), source_names[source]) == 0)
            setup->source = source;
    bool sound = json_array_size(models) == record->device_count && setup->start_ns > 0 &&
                 setup->start_ns - setup->origin_ns < 3600 * NS_PER_S;
    for (size_t i = 0; sound && i < record->device_count; i++) {
        const struct record_device *device = &record->devices[i];
        devices[i] = (struct replay_device){{.kind = JOULES_KIND_OTHER, .inside = device->inside},
                                            device->in_total,
                                            device->estimate};
        if (strcmp(device->kind, "gpu") == 0)
            devices[i].channel.kind = JOULES_KIND_GPU;
        sound = read_model(json_array_get(models, i), &devices[i].channel);
    }
    return sound ? NULL : "its session_start is damaged";
}

static struct replay_window read_window(struct reanalysis *reanalysis, const json_t *row,
                                        bool is_step)
{
    int64_t start_ns = member_ns(row, "start_s"), duration_ns = member_ns(row, "duration_s");
    const json_t *units = json_object_get(row, "units");
    struct replay_window window = {
        is_step ? NULL : pool_string(&reanalysis->pool, member_string(row, "name")),
        start_ns,
        start_ns + duration_ns,
        member_count(row, "step_gap"),
        member_count(row, "summed"),
        duration_ns,
        json_is_number(units) ? json_number_value(units) : NAN,
        pool_string(&reanalysis->pool, member_string(row, "unit")),
        json_object_get(row, "device")
            ? (int)min_ns((int64_t)member_count(row, "device"), INT16_MAX)
            : ALL_DEVICES,
        member_bool(row, "clipped", false)};
    if (window.summed)
        window.end_ns = start_ns + max_ns(1, member_ns(row, "span_s"));
    return window;
}

/* Notes where the rows are. Returns why the record cannot be reanalysed, or NULL. */
static const char *survey(struct reanalysis *reanalysis)
{
    struct replay_setup *setup = &reanalysis->setup;
    struct record_cursor *cursor = cursor_open(reanalysis->record, ALL_ROWS & ~ROW_PHASE);
    const char *problem = reanalysis->record->place->headless ? "it has no session_start" : NULL;
    size_t windows = 0, places = 0, samples = 0;
    uint64_t readings = 0;
    struct row_place place;
    for (const struct line *line; !problem && (line = cursor_next_line(cursor, &place.source));) {
        json_t *row = load(line->bytes, line->length);
        enum row_type type =
            row_type_named(member_string(row, "type"), strlen(member_string(row, "type")));
        place.at = line->at;
        if (type == ROW_START && !setup->devices) {
            problem = read_start(reanalysis, row);
        } else if (type == ROW_READINGS) {
            problem = member_count(row, "number") == readings++
                          ? NULL
                          : "some of its readings are missing";
            if (json_object_get(row, "run_ns"))
                reanalysis->duration_ns = (int64_t)member_count(row, "run_ns");
        } else if (type == ROW_SAMPLE) {
            *POOL_ADD(&reanalysis->pool, reanalysis->samples_ns, samples) =
                member_ns(row, "elapsed_s");
            *POOL_ADD(&reanalysis->pool, reanalysis->sample_places,
                      reanalysis->sample_place_count) = place;
        } else if (type & (ROW_STEP | ROW_WINDOW)) {
            *POOL_ADD(&reanalysis->pool, reanalysis->windows, windows) =
                read_window(reanalysis, row, type == ROW_STEP);
            *POOL_ADD(&reanalysis->pool, reanalysis->window_places, places) = place;
        } else if (type == ROW_END) {
            reanalysis->end = place;
            if (strcmp(member_string(row, "units_of"), "run") == 0)
                setup->run_units = json_number_value(json_object_get(row, "units"));
        }
        if (windows + samples > REANALYSED_ROW_LIMIT)
            problem = "it has more than 20 million rows";
        json_decref(row);
    }
    cursor_close(cursor);
    for (size_t i = 0; reanalysis->duration_ns >= 0 && i < windows; i++) {
        reanalysis->windows[i].end_ns =
            min_ns(reanalysis->windows[i].end_ns, reanalysis->duration_ns);
        reanalysis->windows[i].start_ns =
            min_ns(reanalysis->windows[i].start_ns, reanalysis->duration_ns);
    }
    setup->windows = reanalysis->windows;
    setup->window_count = windows;
    setup->samples_ns = reanalysis->samples_ns;
    setup->sample_count = samples;
    if (!problem && (readings == 0 || !setup->devices ||
                     (reanalysis->end.source && reanalysis->duration_ns < 0)))
        problem = "some of its readings are missing";
    return problem;
}

static const char *replay_record(struct reanalysis *reanalysis)
{
    struct replay *replay = replay_new(&reanalysis->setup);
    if (!replay)
        return "there is too little memory";
    struct record_cursor *cursor = cursor_open(reanalysis->record, ROW_READINGS);
    struct source_file *source = NULL;
    bool sound = true;
    for (const struct line *line; sound && (line = cursor_next_line(cursor, &source));) {
        json_t *row = load(line->bytes, line->length);
        const json_t *devices = json_object_get(row, "devices");
        for (size_t i = 0; sound && i < reanalysis->setup.device_count; i++) {
            const char *letters = json_string_value(json_array_get(devices, i));
            sound = letters && replay_readings(replay, i, letters);
        }
        if (sound && !json_object_get(row, "run_ns"))
            replay_advance(replay, member_ns(row, "elapsed_s"));
        json_decref(row);
    }
    cursor_close(cursor);
    if (sound && reanalysis->duration_ns >= 0)
        replay_finish(replay, reanalysis->duration_ns);
    replay_free(replay);
    /* A killed run's last rows are newer than its last readings. */
    for (size_t i = 0; i < reanalysis->setup.window_count; i++)
        write_row(reanalysis, &reanalysis->window_places[i], NULL);
    for (size_t i = 0; i < reanalysis->setup.sample_count; i++)
        write_row(reanalysis, &reanalysis->sample_places[i], NULL);
    return sound ? NULL : "its readings are damaged";
}

/* Returns why the record was only copied, or NULL. */
static const char *reanalyse(const struct record *record, FILE *out)
{
    struct reanalysis reanalysis = {record, out, .duration_ns = -1};
    off_t start = ftello(out);
    const char *problem = survey(&reanalysis);
    if (!problem) {
        const struct part *first = record->place->parts[0];
        write_row(&reanalysis, &(struct row_place){first->source, first->first}, NULL);
        problem = replay_record(&reanalysis);
    }
    if (problem && fseeko(out, start, SEEK_SET) == 0)
        copy_rows(record, ALL_ROWS & ~ROW_READINGS, out);
    lines_free(&reanalysis.lines);
    pool_free(&reanalysis.pool);
    return problem;
}

bool records_reanalyse(struct records *records, struct text *why)
{
    struct sources *sources = records->sources;
    off_t *ends = pool_array(&records->pool, sources->count + 1, sizeof *ends);
    FILE *out = tmpfile();
    size_t done = 0;
    for (size_t i = 0; out && i < sources->count; i++) {
        for (size_t j = 0; j < records->count; j++) {
            const struct record *record = records->items[j];
            if (record->place->parts[0]->source != sources->items[i])
                continue;
            const char *problem = reanalyse(record, out);
            done += !problem;
            if (!problem)
                continue;
            *POOL_ADD(&records->pool, records->warnings.items, records->warnings.count) =
                pool_printf(&records->pool, "%s: run %s keeps its recorded figures, since %s",
                            record->path, record->run_id, problem);
            if (why->length == 0)
                text_printf(
                    why, "cannot reanalyse %s: %s; leave out --reanalyse for the recorded figures",
                    record->path, problem);
        }
        ends[i + 1] = ftello(out);
    }
    struct stat status;
    int fd = out && fflush(out) == 0 && !ferror(out) && fstat(fileno(out), &status) == 0
                 ? dup(fileno(out))
                 : -1;
    if (done > 0 || fd < 0)
        text_clear(why);
    if (fd < 0)
        text_printf(why, "cannot write a temporary file to reanalyse in: %s", strerror(errno));
    if (out)
        fclose(out);
    if (fd < 0)
        return false;

    sources_close(sources);
    size_t kept = 0;
    for (size_t i = 0; i < sources->count; i++)
        if (ends[i + 1] > ends[i]) {
            struct source_file *source = sources->items[i];
            *source = (struct source_file){records,       source->path,  true,        fd,
                                           status.st_dev, status.st_ino, ends[i + 1], ends[i]};
            sources->items[kept++] = source;
        }
    sources->count = kept;
    records->count = 0;
    return done > 0;
}
