/*
 * Computes records' figures again from their readings. A replay of the meter writes each row anew,
 * and the figures of that row replace those of the recorded one.
 */
#include "record/models.h"
#include "record/read/index.h"
#include "record/replay.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALL_ROWS = (ROW_READINGS << 1) - 1 };
/* Each row takes about 150 bytes of memory. */
enum { REANALYSED_ROW_LIMIT = 20000000 };

/* No run is longer, and sums of such times stay in range. */
#define LONGEST_S 1e9
/* A curve settles sooner than this after its readings. */
#define SETTLING_S 5

struct row_location {
    struct record_file *file; /* NULL once the row has been written. */
    struct file_position at;
};

struct reanalysis {
    const struct record *record;
    FILE *out;
    struct pool *pool;
    struct file_lines lines;
    struct replay_setup setup;
    struct replay_window *windows;
    int64_t *samples_ns;
    struct row_location *window_locations, *sample_locations, end;
    size_t sample_location_count;
    int64_t duration_ns; /* Negative unless the readings reach the end of the run. */
};

static int64_t member_ns(const struct json_node *object, const char *key)
{
    return llround(fmin(fmax(0, member_number(object, key)), LONGEST_S) * 1e9);
}

static uint64_t member_count(const struct json_node *object, const char *key)
{
    const struct json_node *node = node_as(node_member(object, key), NODE_INTEGER);
    return node ? (uint64_t)clamp_ns(node->integer, 0, (int64_t)(LONGEST_S * 1e9)) : 0;
}

/* ---- Writing ---- */

static void merge_figures(json_t *row, const json_t *fresh)
{
    static const char *const figures[] = {
        "total_energy_j",     "energy_j",          "energy_wh",        "error_j",
        "complete",           "power_w",           "avg_power_w",      "peak_power_w",
        "energy_per_step_j",  "energy_per_unit_j", "device_energy_j",  "step_energy_j",
        "mean_step_energy_j", "outside_energy_j",  "total_samples",    "file",
        "counter_energy_j",   "counter_checked_j", "counter_agrees",   "step_energy_error_j",
        "mean_step_error_j",  "step_cause",        "error_per_unit_j", "before_steps",
        "after_steps",        "power_histogram"};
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

static void write_line(FILE *out, const struct file_line *line)
{
    fwrite(line->bytes, 1, line->length, out);
    fputc('\n', out);
}

static void write_row(struct reanalysis *reanalysis, struct row_location *location,
                      const json_t *fresh)
{
    struct file_line line;
    reanalysis->lines.file = location->file;
    reanalysis->lines.next = location->at;
    if (!location->file || !lines_next(&reanalysis->lines, &line))
        return;
    location->file = NULL;
    json_t *row = fresh ? json_loadb(line.bytes, line.length, 0, NULL) : NULL;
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
    json_t *fresh = json_loadb(text->bytes, text->length, 0, NULL);
    size_t windows = reanalysis->setup.window_count;
    if (number != SIZE_MAX)
        write_row(reanalysis,
                  number < windows ? &reanalysis->window_locations[number]
                                   : &reanalysis->sample_locations[number - windows],
                  fresh);
    else if (json_object_get(fresh, "name") /* Only a phase has one. */)
        fputs(text_string(text), reanalysis->out);
    else
        write_row(reanalysis, &reanalysis->end, fresh);
    json_decref(fresh);
}

static void copy_rows(const struct record *record, unsigned types, FILE *out)
{
    struct record_cursor *cursor = cursor_open(record, types);
    for (const struct row_parser *row; (row = cursor_next_line(cursor));)
        write_line(out, row->line);
    cursor_close(cursor);
}

/* ---- Reading ---- */

static bool read_model(const struct json_node *model, struct channel *channel)
{
    for (const struct model_field *field = model_fields; field->key; field++) {
        void *value = (char *)channel + field->offset;
        const struct json_node *whole = node_as(node_member(model, field->key), NODE_INTEGER);
        double number = plus(member_number(model, field->key), 0);
        if (field->type == MODEL_FLAG)
            *(bool *)value = member_bool(model, field->key, false);
        else if (field->type == MODEL_FIGURE)
            *(double *)value = number;
        else
            *(int64_t *)value = whole ? whole->integer : 0;
        if ((field->type == MODEL_FIGURE && (number < 0 || number > 1e12)) ||
            (field->type == MODEL_TIME && number != 0 && (number < 1e3 || number > 3600e9)))
            return false;
    }
    return node_as(model, NODE_OBJECT) &&
           (channel->period_ns == 0 || channel->period_ns >= NS_PER_MS);
}

static const char *read_start(struct reanalysis *reanalysis, const struct json_node *row)
{
    const struct record *record = reanalysis->record;
    const struct json_node *given = node_member(row, "analysis"),
                           *models = member_array(given, "models"), *model = NULL;
    if (!given)
        return "it has no readings";
    struct replay_setup *setup = &reanalysis->setup;
    struct replay_device *devices =
        pool_array(reanalysis->pool, record->device_count + 1, sizeof *devices);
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
    bool sound = (models ? models->count : 0) == record->device_count && setup->start_ns > 0 &&
                 setup->start_ns - setup->origin_ns < 3600 * NS_PER_S;
    for (size_t i = 0; sound && i < record->device_count; i++) {
        const struct record_device *device = &record->devices[i];
        devices[i] = (struct replay_device){{.kind = JOULES_KIND_OTHER, .inside = device->inside},
                                            device->in_total,
                                            device->estimate};
        if (strcmp(device->kind, "gpu") == 0)
            devices[i].channel.kind = JOULES_KIND_GPU;
        sound = read_model(model = node_next(models, model), &devices[i].channel);
    }
    return sound ? NULL : "its session_start is damaged";
}

static struct replay_window read_window(struct reanalysis *reanalysis, const struct json_node *row,
                                        bool is_step)
{
    int64_t start_ns = member_ns(row, "start_s"), duration_ns = member_ns(row, "duration_s");
    struct replay_window window = {
        is_step ? NULL : pool_string(reanalysis->pool, member_string(row, "name")),
        start_ns,
        start_ns + duration_ns,
        member_count(row, "step_gap"),
        member_count(row, "summed"),
        duration_ns,
        member_number(row, "units"),
        pool_string(reanalysis->pool, member_string(row, "unit")),
        node_member(row, "device") ? (int)min_ns((int64_t)member_count(row, "device"), INT16_MAX)
                                   : ALL_DEVICES,
        member_bool(row, "clipped", false),
        member_ns(row, "start_delay_s"),
        member_ns(row, "end_delay_s")};
    if (window.summed)
        window.end_ns = start_ns + max_ns(1, member_ns(row, "span_s"));
    return window;
}

/* Notes where the rows are. Returns why the record cannot be reanalysed, or NULL. */
static const char *survey(struct reanalysis *reanalysis)
{
    struct replay_setup *setup = &reanalysis->setup;
    struct record_cursor *cursor =
        cursor_open(reanalysis->record, ALL_ROWS & ~(ROW_PHASE | ROW_REQUEST | ROW_SERVING));
    const char *problem = reanalysis->record->lacks_start ? "it has no session_start" : NULL;
    size_t windows = 0, locations = 0, samples = 0;
    uint64_t readings = 0;
    for (const struct row_parser *parsed; !problem && (parsed = cursor_next_line(cursor));) {
        const struct json_node *row = parsed->root;
        enum row_type type = parsed->type;
        struct row_location location = {parsed->line->file, parsed->line->at};
        if (type == ROW_START && !setup->devices) {
            problem = read_start(reanalysis, row);
        } else if (type == ROW_READINGS) {
            problem = member_count(row, "number") == readings++
                          ? NULL
                          : "some of its readings are missing";
            if (node_member(row, "run_ns"))
                reanalysis->duration_ns = (int64_t)member_count(row, "run_ns");
        } else if (type == ROW_SAMPLE) {
            *POOL_ADD(reanalysis->pool, reanalysis->samples_ns, samples) =
                member_ns(row, "elapsed_s");
            *POOL_ADD(reanalysis->pool, reanalysis->sample_locations,
                      reanalysis->sample_location_count) = location;
        } else if (type & (ROW_STEP | ROW_WINDOW)) {
            *POOL_ADD(reanalysis->pool, reanalysis->windows, windows) =
                read_window(reanalysis, row, type == ROW_STEP);
            *POOL_ADD(reanalysis->pool, reanalysis->window_locations, locations) = location;
        } else if (type == ROW_END) {
            reanalysis->end = location;
            if (strcmp(member_string(row, "units_of"), "run") == 0)
                setup->run_units = plus(member_number(row, "units"), 0);
        }
        if (windows + samples > REANALYSED_ROW_LIMIT)
            problem = "it has more than 20 million rows";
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
    if (!problem &&
        (readings == 0 || !setup->devices || (reanalysis->end.file && reanalysis->duration_ns < 0)))
        problem = "some of its readings are missing";
    return problem;
}

/* False if the row's readings are damaged. */
static bool replay_row(struct replay *replay, const struct json_node *row, size_t device_count)
{
    const struct json_node *devices = member_array(row, "devices"), *letters = NULL;
    for (size_t i = 0; i < device_count; i++) {
        letters = node_next(devices, letters);
        if (!node_as(letters, NODE_STRING) || !replay_readings(replay, i, letters->string))
            return false;
    }
    return true;
}

static const char *replay_record(struct reanalysis *reanalysis)
{
    struct replay *replay = replay_new(&reanalysis->setup);
    if (!replay)
        return "there is too little memory";
    struct record_cursor *cursor = cursor_open(reanalysis->record, ROW_READINGS);
    bool sound = true;
    for (const struct row_parser *parsed; sound && (parsed = cursor_next_line(cursor));) {
        const struct json_node *row = parsed->root;
        sound = replay_row(replay, row, reanalysis->setup.device_count);
        if (sound && !node_member(row, "run_ns"))
            replay_advance(replay, member_ns(row, "elapsed_s"));
    }
    cursor_close(cursor);
    if (sound && reanalysis->duration_ns >= 0)
        replay_finish(replay, reanalysis->duration_ns);
    replay_free(replay);
    /* A killed run's last rows are newer than its last readings. */
    for (size_t i = 0; i < reanalysis->setup.window_count; i++)
        write_row(reanalysis, &reanalysis->window_locations[i], NULL);
    for (size_t i = 0; i < reanalysis->setup.sample_count; i++)
        write_row(reanalysis, &reanalysis->sample_locations[i], NULL);
    return sound ? NULL : "its readings are damaged";
}

/* Returns why the record was only copied, or NULL. */
static const char *reanalyse(const struct record *record, FILE *out)
{
    struct pool *pool = pool_child(&record->first_part->file->records->pool);
    struct reanalysis reanalysis = {record, out, pool, {pool}, .duration_ns = -1};
    off_t start = ftello(out);
    const char *problem = survey(&reanalysis);
    if (!problem) {
        const struct record_part *first = record->first_part;
        write_row(&reanalysis, &(struct row_location){first->file, first->first}, NULL);
        copy_rows(record, ROW_REQUEST | ROW_SERVING, out);
        problem = replay_record(&reanalysis);
    }
    if (problem && fseeko(out, start, SEEK_SET) == 0)
        copy_rows(record, ALL_ROWS & ~ROW_READINGS, out);
    pool_free(pool);
    /* A log's figures have only just come from its readings. */
    return record->first_part->file->is_log ? NULL : problem;
}

bool records_reanalyse(struct records *records, struct text *why)
{
    off_t *ends = pool_array(&records->pool, records->found_count + 1, sizeof *ends);
    FILE *out = tmpfile();
    size_t done = 0;
    for (size_t i = 0; out && i < records->found_count; i++) {
        for (size_t j = 0; j < records->count; j++) {
            const struct record *record = records->items[j];
            if (record->first_part->file != records->found[i])
                continue;
            const char *problem = reanalyse(record, out);
            done += !problem;
            if (!problem && record->first_part->request_rows > 0)
                texts_add_once(&records->warnings, &records->pool,
                               "requests keep their recorded shares, since a record does not hold "
                               "the times of their tokens");
            if (!problem)
                continue;
            texts_add(&records->warnings, &records->pool,
                      pool_printf(&records->pool, "%s: run %s keeps its recorded figures, since %s",
                                  record->path, record->run_id, problem));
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

    files_close(records);
    size_t kept = 0;
    for (size_t i = 0; i < records->found_count; i++)
        if (ends[i + 1] > ends[i]) {
            struct record_file *file = records->found[i];
            *file = (struct record_file){records,       file->path,    true,        fd,
                                         status.st_dev, status.st_ino, ends[i + 1], ends[i]};
            records->found[kept++] = file;
        }
    records->found_count = kept;
    return done > 0;
}

/* ---- Single readings ---- */

/* Visits what has settled since *from_ns, and moves that on. A reading may have two segments. */
static void visit_settled(const struct replay *replay, int64_t start_ns, size_t device,
                          int64_t *from_ns, void (*visit)(void *, const struct record_reading *),
                          void *context)
{
    int64_t settled_ns;
    const struct curve *curve = replay_curve(replay, device, &settled_ns);
    *from_ns = max_ns(*from_ns, start_ns);
    for (size_t i = curve_find(curve, *from_ns + 1);
         i < curve->count && curve->points[i].time_ns <= settled_ns; i++) {
        const struct point *point = &curve->points[i];
        bool is_gap = i == 0 || point->missing_ns > point[-1].missing_ns;
        if (!is_gap && i + 1 < curve->count && point[1].peak_w == point->peak_w &&
            seconds(point[1].time_ns - *from_ns) < 1.5 * point->detail.blur_s)
            continue;
        if (!is_gap)
            visit(context,
                  &(struct record_reading){device, seconds(*from_ns - start_ns),
                                           seconds(point->time_ns - start_ns),
                                           point->energy_j - curve_at(curve, *from_ns).energy_j});
        *from_ns = point->time_ns;
    }
}

void record_each_reading(const struct record *record, double until_s,
                         void (*visit)(void *context, const struct record_reading *reading),
                         void *context)
{
    struct pool *pool = pool_child(&record->first_part->file->records->pool);
    struct reanalysis reanalysis = {record, .pool = pool};
    int64_t *from_ns = POOL_NEW(pool, int64_t, record->device_count);
    struct record_cursor *cursor = cursor_open(record, ROW_START | ROW_READINGS);
    const struct row_parser *parsed = record->lacks_start ? NULL : cursor_next_line(cursor);
    struct replay *replay = NULL;
    if (parsed && parsed->type == ROW_START && !read_start(&reanalysis, parsed->root)) {
        /* No point may be thinned away before it has been visited. */
        reanalysis.setup.history_ns = 60 * NS_PER_S;
        replay = replay_new(&reanalysis.setup);
    }
    for (uint64_t number = 0; replay && (parsed = cursor_next_line(cursor));) {
        const struct json_node *row = parsed->root;
        if (parsed->type != ROW_READINGS)
            continue;
        if (member_count(row, "number") != number++ ||
            !replay_row(replay, row, record->device_count))
            break;
        for (size_t i = 0; i < record->device_count; i++)
            visit_settled(replay, reanalysis.setup.start_ns, i, &from_ns[i], visit, context);
        if (member_number(row, "elapsed_s") > until_s + SETTLING_S)
            break;
    }
    if (replay)
        replay_free(replay);
    cursor_close(cursor);
    pool_free(pool);
}
