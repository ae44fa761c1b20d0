#include "record/read/smi_record.h"

#include "base/json.h"
#include "record/fields.h"
#include "record/read/smi_survey.h"
#include "record/replay.h"
#include "sensor/nvml_models.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define HOUR_NS (3600 * NS_PER_S)
/* The replay's clock at the first row. It leaves room for the curves to begin earlier. */
#define START_NS (24 * HOUR_NS)
/* A hole is a gap if it is longer than both of these. nvidia-smi stalls for seconds at times. */
#define LONGEST_STALL_NS (5 * NS_PER_S)
enum { MOST_POLLS_IN_HOLE = 4 };
/* Logs up to this long get finer samples, for their charts. */
#define BRIEF_LOG_S 600
#define FINE_INTERVAL_NS (100 * NS_PER_MS)

struct smi_feed {
    enum source source;
    int64_t heard_ns;     /* Its latest row; 0 before the first. */
    int64_t telemetry_ns; /* The latest sample that has been given its state. */
};

/* Its times are on the replay's clock. */
struct conversion {
    struct record_file *file;
    FILE *out;
    struct smi_survey survey;
    struct replay_device devices[SMI_MOST_GPUS];
    struct smi_feed feeds[SMI_MOST_GPUS];
    struct replay_setup setup;
    struct replay *replay;
    char run_id[16];
    int64_t offset_ns; /* From the log's local time. */
    int64_t longest_hole_ns;
    int64_t now_ns;      /* The latest row's. */
    int64_t sample_ns;   /* The next to be written. */
    int64_t catch_up_ns; /* When to write samples next. */
    bool has_gone_back;
};

static void warn(const struct conversion *conversion, uint64_t line, const char *what)
{
    struct records *records = conversion->file->records;
    const char *place = line ? pool_printf(&records->pool, ":%" PRIu64, line) : "";
    texts_add_once(&records->warnings, &records->pool,
                   pool_printf(&records->pool, "%s%s: %s", conversion->file->path, place, what));
}

/* ---- The devices ---- */

static void describe_gpu(struct conversion *conversion, size_t number)
{
    const struct smi_survey *survey = &conversion->survey;
    const struct smi_gpu *gpu = &survey->gpus[number];
    struct nv_model model = nv_model_of(gpu->name, 0);
    struct channel *channel = &conversion->devices[number].channel;
    *channel = (struct channel){.kind = JOULES_KIND_GPU,
                                .index = gpu->index,
                                .power_limit_w = gpu->limit_w,
                                .max_power_w = nv_most_power_w(&model, gpu->limit_w),
                                .period_ns = model.period_ns,
                                .window_ns = model.window_ns,
                                .filter_ns = model.filter_ns,
                                .slow_period_ns = model.slow_period_ns,
                                .logged_ns = survey->poll_ns};
    conversion->devices[number].in_total = true;
    snprintf(channel->name, sizeof channel->name, "%s", *gpu->name ? gpu->name : "unnamed GPU");
    /* Only a UUID says that another file's GPU is the same one. */
    if (survey->key == SMI_UUID)
        snprintf(channel->id, sizeof channel->id, "%s", gpu->key);
    else
        snprintf(channel->id, sizeof channel->id, "log-%s-%zu", conversion->run_id, number);

    /* Driver 530 alone gave instant power where the others give the mean. */
    bool is_known = model.is_known &&
                    (model.usage_is_instant || strncmp(survey->driver_version, "530.", 4) != 0);
    bool is_mean = gpu->power == SMI_AVERAGE ||
                   (gpu->power == SMI_DRAW && is_known && !model.usage_is_instant);
    conversion->feeds[number].source = is_mean ? SOURCE_AVERAGE : SOURCE_INSTANT;
    if (gpu->power == SMI_DRAW && !is_known) {
        channel->window_ns = channel->filter_ns = 0;
        warn(conversion, 0,
             "it does not show whether power.draw is instant or a 1 s mean, so the bound allows "
             "for both; a name or power.draw.average column would tell");
    }
    int64_t seen_ns = is_mean ? NS_PER_S : channel->window_ns;
    if (gpu->power != SMI_COLUMNS && 2 * seen_ns < max_ns(survey->poll_ns, model.period_ns))
        warn(conversion, 0,
             "its readings may see under half of the time, so a load that repeats in step with "
             "them can be wrong by more than the bound");
}

static void write_start(const struct conversion *conversion)
{
    const struct replay_setup *setup = &conversion->setup;
    struct text row = {0};
    json_begin_object(&row, NULL);
    json_text(&row, "type", "session_start");
    add_stamp(&row, "ts", setup->start_wall_ns);
    json_text(&row, "run_id", conversion->run_id);
    json_text(&row, "session", conversion->run_id);
    json_text(&row, "hostname", conversion->survey.host);
    json_text(&row, "driver_version", conversion->survey.driver_version);
    json_int(&row, "interval_ms", setup->interval_ns / NS_PER_MS);
    json_text(&row, "energy_source", "polled");
    json_text(&row, "scope", "gpu");
    json_begin_array(&row, "devices");
    for (size_t i = 0; i < setup->device_count; i++) {
        const struct channel *channel = &conversion->devices[i].channel;
        joules_device device = {.id = channel->id,
                                .name = channel->name,
                                .sensor = "nvidia-smi",
                                .kind = channel->kind,
                                .index = channel->index,
                                .power_limit_w =
                                    channel->power_limit_w > 0 ? channel->power_limit_w : NAN,
                                .in_total = true};
        json_begin_object(&row, NULL);
        add_device(&row, &device, NULL);
        json_end_object(&row);
    }
    text_add(&row, "]}\n");
    fputs(text_string(&row), conversion->out);
    text_free(&row);
}

static void take_row(void *context, size_t number, const struct text *row)
{
    (void)number;
    fputs(text_string(row), context);
}

/* ---- Time ---- */

/* The log does not give its zone, so it is taken to be ours. */
static int64_t wall_ns_of_local(int64_t local_ns)
{
    time_t local_s = (time_t)(local_ns / NS_PER_S);
    struct tm time;
    gmtime_r(&local_s, &time);
    time.tm_isdst = -1;
    return mktime(&time) * NS_PER_S + local_ns % NS_PER_S;
}

/* Summer time begins and ends on the hour, and takes the clock a whole hour from the next poll. */
static void follow_summer_time(struct conversion *conversion, const struct smi_rows *rows)
{
    int64_t last_ns = conversion->now_ns - conversion->offset_ns;
    int64_t step_ns = rows->local_ns < last_ns ? -HOUR_NS : HOUR_NS;
    int64_t next_ns = rows->local_ns - step_ns, poll_ns = conversion->survey.poll_ns;
    if (next_ns / HOUR_NS != last_ns / HOUR_NS + 1 || next_ns - last_ns > 2 * poll_ns + NS_PER_S ||
        poll_ns > HOUR_NS / 4)
        return;
    conversion->offset_ns -= step_ns;
    warn(conversion, rows->line.at.line,
         "the clock moves by an hour, which is taken for a change to or from summer time");
}

/* ---- Readings ---- */

static void give_fault(struct conversion *conversion, size_t gpu, enum source source,
                       enum fault fault, int64_t time_ns)
{
    struct reading reading = {READING_FAULT, time_ns, .value = fault * SOURCE_COUNT + source};
    replay_take(conversion->replay, gpu, &reading);
}

static bool begin(struct conversion *conversion, int64_t local_ns)
{
    const struct smi_survey *survey = &conversion->survey;
    double length_s =
        seconds(survey->poll_ns) * (double)survey->row_count / (double)survey->gpu_count;
    int64_t interval_ns =
        max_ns(length_s < BRIEF_LOG_S ? FINE_INTERVAL_NS : NS_PER_S,
               (survey->poll_ns + FINE_INTERVAL_NS / 2) / FINE_INTERVAL_NS * FINE_INTERVAL_NS);
    snprintf(conversion->run_id, sizeof conversion->run_id, "%012" PRIx64, survey->digest >> 16);
    for (size_t i = 0; i < survey->gpu_count; i++)
        describe_gpu(conversion, i);
    conversion->offset_ns = START_NS - local_ns;
    conversion->now_ns = conversion->sample_ns = START_NS;
    conversion->longest_hole_ns = max_ns(LONGEST_STALL_NS, MOST_POLLS_IN_HOLE * survey->poll_ns);
    conversion->setup =
        (struct replay_setup){conversion->devices,
                              survey->gpu_count,
                              SOURCE_AUTO,
                              START_NS - conversion->longest_hole_ns,
                              START_NS,
                              3 * conversion->longest_hole_ns,
                              interval_ns,
                              wall_ns_of_local(local_ns),
                              .description = {conversion->run_id, conversion->run_id},
                              .take = take_row,
                              .context = conversion->out};
    if (!(conversion->replay = replay_new(&conversion->setup)))
        return false;
    write_start(conversion);
    for (size_t i = 0; i < survey->gpu_count; i++) {
        replay_take(conversion->replay, i,
                    &(struct reading){READING_START, START_NS, .value = START_NS});
        for (enum source source = 0; source < SOURCE_AUTO; source++)
            if (source != conversion->feeds[i].source)
                give_fault(conversion, i, source, FAULT_UNSUPPORTED, START_NS);
    }
    return true;
}

static bool is_overdue(const struct conversion *conversion, size_t gpu, int64_t time_ns)
{
    return time_ns - max_ns(conversion->feeds[gpu].heard_ns, START_NS) >
           conversion->longest_hole_ns;
}

/* Writes the samples before the row at `time_ns`. A hole in the whole log gets one at each end. */
static void catch_up(struct conversion *conversion, int64_t time_ns)
{
    int64_t interval_ns = conversion->setup.interval_ns;
    for (size_t i = 0; i < conversion->survey.gpu_count; i++)
        if (is_overdue(conversion, i, time_ns))
            give_fault(conversion, i, conversion->feeds[i].source, FAULT_FAILED, time_ns);
    replay_advance(conversion->replay, time_ns - START_NS);
    bool is_hole = time_ns - conversion->now_ns > conversion->longest_hole_ns;
    while (replay_sample(conversion->replay, conversion->sample_ns - START_NS)) {
        int64_t left = (time_ns - conversion->sample_ns) / interval_ns;
        bool skips = is_hole && conversion->sample_ns >= conversion->now_ns;
        conversion->sample_ns += interval_ns * (skips ? max_ns(1, left) : 1);
    }
    conversion->catch_up_ns = time_ns + interval_ns / 2;
}

static void give_row(struct conversion *conversion, const struct smi_rows *rows, size_t gpu,
                     int64_t time_ns)
{
    struct smi_feed *feed = &conversion->feeds[gpu];
    if (time_ns >= conversion->catch_up_ns || is_overdue(conversion, gpu, time_ns))
        catch_up(conversion, time_ns);
    enum smi_column column = conversion->survey.gpus[gpu].power;
    double power_w = column == SMI_COLUMNS ? NAN : smi_number(rows, column);
    if (isnan(power_w))
        give_fault(conversion, gpu, feed->source, FAULT_FAILED, time_ns);
    else
        replay_take(conversion->replay, gpu,
                    &(struct reading){(enum reading_kind)feed->source, time_ns,
                                      .previous_ns = feed->heard_ns,
                                      .value = (uint64_t)llround(power_w / POWER_UNIT_W)});
    feed->heard_ns = time_ns;
    conversion->now_ns = max_ns(conversion->now_ns, time_ns);

    int64_t interval_ns = conversion->setup.interval_ns;
    int64_t nearest_ns =
        START_NS + (time_ns - START_NS + interval_ns / 2) / interval_ns * interval_ns;
    if (nearest_ns > feed->telemetry_ns) {
        joules_telemetry telemetry = smi_telemetry(rows);
        telemetry.time_ns = feed->telemetry_ns = nearest_ns;
        replay_telemetry(conversion->replay, gpu, &telemetry);
    }
}

static void finish(struct conversion *conversion)
{
    int64_t stop_ns = conversion->now_ns;
    catch_up(conversion, stop_ns);
    for (size_t i = 0; i < conversion->survey.gpu_count; i++)
        replay_take(conversion->replay, i,
                    &(struct reading){READING_STOP, stop_ns, .value = (uint64_t)stop_ns});
    catch_up(conversion, stop_ns);
    if (conversion->sample_ns - conversion->setup.interval_ns < stop_ns)
        replay_sample(conversion->replay, stop_ns - START_NS);
    replay_finish(conversion->replay, stop_ns - START_NS);
}

static void replay_rows(struct conversion *conversion, struct smi_rows *rows, struct text *why)
{
    const char *path = conversion->file->path;
    for (uint64_t number = 0; !why->length && smi_rows_next(rows); number++) {
        size_t gpu = smi_gpu_of(&conversion->survey, rows, number);
        if (gpu >= conversion->survey.gpu_count)
            continue;
        if (!conversion->replay && !begin(conversion, rows->local_ns))
            pool_exhausted();
        follow_summer_time(conversion, rows);
        int64_t time_ns = rows->local_ns + conversion->offset_ns;
        int64_t heard_ns = conversion->feeds[gpu].heard_ns;
        if (conversion->now_ns - time_ns > conversion->longest_hole_ns) {
            text_printf(why, "%s:%" PRIu64 ": the time goes back by %.0f s; split the log there",
                        path, rows->line.at.line, seconds(conversion->now_ns - time_ns));
        } else if (time_ns > heard_ns) {
            give_row(conversion, rows, gpu, time_ns);
        } else if (time_ns < heard_ns && !conversion->has_gone_back) {
            conversion->has_gone_back = true;
            warn(conversion, rows->line.at.line,
                 "the time goes back, and rows for time that has passed are left out");
        }
    }
    if (!why->length && (rows->lines.error || !conversion->replay))
        text_printf(why, "cannot read %s: %s", path,
                    strerror(rows->lines.error ? rows->lines.error : ESTALE));
}

static bool convert(struct record_file *file, FILE *out, struct text *why)
{
    struct pool *pool = pool_child(&file->records->pool);
    struct conversion *conversion = POOL_NEW(pool, struct conversion, 1);
    const struct smi_survey *survey = &conversion->survey;
    conversion->file = file;
    conversion->out = out;
    if (smi_survey(&conversion->survey, file, pool, why))
        replay_rows(conversion, smi_rows_open(file, pool), why);
    if (!why->length) {
        finish(conversion);
        if (survey->round_rows > 1)
            warn(conversion, 0,
                 pool_printf(pool,
                             "it has no index column, but its rows come in rounds, and are taken "
                             "to be of %zu GPUs in turn",
                             survey->round_rows));
        if (survey->may_be_several)
            warn(conversion, 0,
                 "it has no index column, and its rows are taken to be of one GPU; if they are of "
                 "several, the total is far too low");
        if (survey->key != SMI_UUID && file->records->found_count > 1)
            warn(conversion, 0,
                 "it has no uuid column, so its GPUs are counted apart from any other file's");
    }
    if (conversion->replay)
        replay_free(conversion->replay);
    pool_free(pool);
    return why->length == 0;
}

/* ---- The files ---- */

/* The records follow each other in one temporary file, whose descriptor the first one owns. */
struct log_store {
    FILE *out;
    int fd;
    off_t size;
};

static bool store_record(struct log_store *store, struct record_file *file, struct text *why)
{
    store->out = store->out ? store->out : tmpfile();
    bool is_open = store->out && fseeko(store->out, store->size, SEEK_SET) == 0;
    if (is_open && !convert(file, store->out, why))
        return false;
    struct stat status;
    if (!is_open || fflush(store->out) != 0 || ferror(store->out) ||
        fstat(fileno(store->out), &status) != 0 ||
        (store->size == 0 && (store->fd = dup(fileno(store->out))) < 0)) {
        text_printf(why, "cannot write a temporary file to read %s: %s", file->path,
                    strerror(errno));
        return false;
    }
    if (file->fd >= 0)
        close(file->fd);
    *file = (struct record_file){file->records,      file->path,    true,
                                 store->fd,          status.st_dev, status.st_ino,
                                 ftello(store->out), store->size,   .is_log = true};
    store->size = file->size;
    return true;
}

bool records_from_logs(struct records *records, bool named, struct text *why)
{
    struct log_store store = {0};
    for (size_t i = 0; i < records->found_count && !why->length; i++) {
        struct record_file *file = records->found[i];
        if (file->named == named && smi_recognise(file, why) == SMI_USABLE)
            store_record(&store, file, why);
        if (why->length && !named) {
            texts_add(&records->warnings, &records->pool,
                      pool_printf(&records->pool, "skipped a file: %s", text_string(why)));
            text_clear(why);
        }
    }
    if (store.out)
        fclose(store.out);
    return why->length == 0;
}
