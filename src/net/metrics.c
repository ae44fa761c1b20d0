#include "net/metrics.h"

#include "api/session.h"
#include "base/duration.h"
#include "base/os.h"
#include "net/metrics_joules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POWER_SPAN_NS NS_PER_S
/* However often they are asked for, figures cost no more than this. */
#define REUSE_NS (50 * NS_PER_MS)
/*
 * Anyone may scrape, and fine readings of RAPL leak other users' secrets (CVE-2020-8694). So its
 * figures are whole numbers, and stand this long: just under a second, so that a scraper which
 * comes each second always gets fresh ones.
 */
#define COARSE_REUSE_NS (950 * NS_PER_MS)

struct metrics {
    const struct dialect *dialect;
    struct label *labels;
    struct text resource;
    int64_t start_ns, start_wall_ns, lag_ns;
    atomic_bool finished;
    struct wakeup ended;

    pthread_mutex_t lock; /* Of these. */
    joules_meter *meter;
    struct page_figures figures;
    joules_result *results;
    struct text page;
    int64_t page_ns, coarse_ns, pushed_wall_ns;
    bool total_is_coarse;

    pthread_mutex_t progress_lock; /* Of these, and only ever held to copy them. */
    struct step_progress progress;
    joules_result *step_results;
    struct request_counts requests;
};

/* ---- Labels and devices ---- */

static bool is_taken(const struct metrics *metrics, const char *name)
{
    for (const char *const *own = metrics->dialect->own_labels; *own; own++)
        if (strcmp(*own, name) == 0)
            return true;
    for (const struct label *label = metrics->labels; label->name; label++)
        if (strcmp(label->name, name) == 0)
            return true;
    return false;
}

static bool add_user_label(struct metrics *metrics, struct label *label, const char *key,
                           const char *value)
{
    struct text name = {0};
    add_as_name(&name, key);
    const char *plain = text_string(&name);
    if ((*plain >= '0' && *plain <= '9') || strncmp(plain, "__", 2) == 0 ||
        is_taken(metrics, plain)) {
        text_clear(&name);
        text_add(&name, "label_");
        add_as_name(&name, key);
    }
    while (!name.failed && is_taken(metrics, text_string(&name)))
        text_add(&name, "_");
    *label = (struct label){name.bytes, strdup(value)};
    return !name.failed && label->value;
}

static bool add_labels(struct metrics *metrics, const struct metrics_settings *settings)
{
    struct label *next = metrics->labels;
    if (settings->of_job)
        *next++ = (struct label){"run_id", metrics->figures.run.run_id};
    if (metrics->dialect->backend)
        *next++ = (struct label){"backend", metrics->dialect->backend(metrics->meter)};
    for (size_t i = 0; i < settings->label_count; i++)
        if (!add_user_label(metrics, next++, settings->labels[2 * i], settings->labels[2 * i + 1]))
            return false;
    return true;
}

static bool is_rapl(const joules_device *device)
{
    return strcmp(device->sensor, "rapl") == 0 || strcmp(device->sensor, "perf") == 0 ||
           (strcmp(device->sensor, "relay") == 0 && device->kind != JOULES_KIND_GPU);
}

struct metrics *metrics_new(joules_meter *meter, const struct metrics_settings *settings)
{
    struct metrics *metrics = calloc(1, sizeof *metrics);
    if (!metrics)
        return NULL;
    struct page_figures *figures = &metrics->figures;
    size_t count = figures->device_count = joules_meter_device_count(meter);
    figures->has_steps = settings->has_steps;
    metrics->meter = meter;
    metrics->dialect = settings->dialect ? settings->dialect : &own_dialect;
    pthread_mutex_init(&metrics->lock, NULL);
    pthread_mutex_init(&metrics->progress_lock, NULL);
    metrics->labels = calloc(settings->label_count + 3, sizeof *metrics->labels);
    metrics->results = calloc(2 * count + 1, sizeof *metrics->results);
    figures->devices = calloc(count + 1, sizeof *figures->devices);
    if (!metrics->labels || !metrics->results || !figures->devices ||
        joules_meter_summary(meter, &figures->run, NULL) != 0 || !add_labels(metrics, settings)) {
        free(metrics->labels);
        free(metrics->results);
        free(figures->devices);
        free(metrics);
        return NULL;
    }
    metrics->step_results = metrics->results + count;
    metrics->start_ns = figures->run.total.start_ns;
    metrics->start_wall_ns = metrics->pushed_wall_ns = session_wall_ns(meter, metrics->start_ns);
    metrics->lag_ns = session_lag_ns(meter);
    metrics->dialect->describe(&metrics->resource, meter, settings);
    for (size_t i = 0; i < count; i++) {
        const joules_device *device = joules_meter_device(meter, i);
        figures->devices[i] = (struct device_figures){device, session_overlaps(meter, i), "", NAN,
                                                      .coarse = is_rapl(device)};
        metrics->total_is_coarse |= device->in_total && is_rapl(device);
    }
    return metrics;
}

/* ---- Steps and requests ---- */

void metrics_set_training(struct metrics *metrics, const char *name, double value)
{
    struct step_progress *progress = &metrics->progress;
    pthread_mutex_lock(&metrics->progress_lock);
    size_t at = 0;
    while (at < progress->training_count && strcmp(progress->training[at].name, name) != 0)
        at++;
    if (at < TRAINING_LIMIT && strlen(name) < STEP_METRIC_NAME_BYTES) {
        snprintf(progress->training[at].name, STEP_METRIC_NAME_BYTES, "%s", name);
        progress->training[at].value = value;
        progress->training_count += at == progress->training_count;
    }
    pthread_mutex_unlock(&metrics->progress_lock);
}

void metrics_add_step(struct metrics *metrics, joules_window *settled, int64_t number, int64_t gap)
{
    struct step_progress *progress = &metrics->progress;
    pthread_mutex_lock(&metrics->progress_lock);
    if (joules_window_peek(settled, &progress->step, metrics->step_results) == 0) {
        progress->number = number;
        progress->gap = gap;
    }
    pthread_mutex_unlock(&metrics->progress_lock);
}

void metrics_add_request(struct metrics *metrics, const char *model, const joules_share *share)
{
    pthread_mutex_lock(&metrics->progress_lock);
    request_counts_add(&metrics->requests, model, share);
    pthread_mutex_unlock(&metrics->progress_lock);
}

/* ---- Pages ---- */

/* Spans end where the curves do, or before: asking for more would hurry the sampler. */
static void read_curves(struct metrics *metrics, int64_t now_ns, bool with_coarse)
{
    struct page_figures *figures = &metrics->figures;
    const joules_result *results = metrics->results;
    int64_t settled_ns = joules_meter_settled_ns(metrics->meter);
    int64_t end_ns = figures->running ? min_ns(settled_ns, now_ns - metrics->lag_ns) : settled_ns;
    if (joules_meter_energy(metrics->meter, metrics->start_ns, end_ns, NULL, metrics->results) == 0)
        for (size_t i = 0; i < figures->device_count; i++) {
            struct device_figures *device = &figures->devices[i];
            double energy_j = results[i].energy_j;
            if (device->coarse && figures->running)
                energy_j = with_coarse ? floor(energy_j) : NAN;
            device->energy_j = fmax(device->energy_j, energy_j);
        }

    bool recent =
        figures->running &&
        joules_meter_energy(metrics->meter, max_ns(metrics->start_ns, settled_ns - POWER_SPAN_NS),
                            settled_ns, NULL, metrics->results) == 0;
    for (size_t i = 0; i < figures->device_count; i++) {
        struct device_figures *device = &figures->devices[i];
        if (device->coarse && !with_coarse)
            continue;
        device->up = recent && results[i].complete;
        device->power_w = device->up ? results[i].avg_power_w : NAN;
        if (device->coarse)
            device->power_w = round(device->power_w);
    }
}

static void read_states(struct metrics *metrics)
{
    static const joules_telemetry unknown = {0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    for (size_t i = 0; i < metrics->figures.device_count; i++) {
        struct device_figures *device = &metrics->figures.devices[i];
        joules_telemetry *state = NULL;
        if (metrics->figures.running)
            joules_meter_telemetry(metrics->meter, i, &state);
        device->state = state ? *state : unknown;
        device->source = joules_meter_source(metrics->meter, i);
        free(state);
    }
}

static void read_progress(struct metrics *metrics)
{
    struct page_figures *figures = &metrics->figures;
    double shown_j = figures->run.step_energy_j;
    joules_meter_summary(metrics->meter, &figures->run, NULL);
    joules_meter_mean(metrics->meter, NULL, &figures->steps);
    /*
     * A new fit can lower the sum, and a counter may not fall. It stands still until the sum has
     * passed it, which leaves no offset, as adding up only the rises would.
     */
    figures->steps.sum_error_j += fmax(0, shown_j - figures->run.step_energy_j);
    figures->run.step_energy_j = fmax(shown_j, figures->run.step_energy_j);
    pthread_mutex_lock(&metrics->progress_lock);
    figures->progress = metrics->progress;
    if (metrics->requests.model_count > 0)
        figures->requests = metrics->requests;
    for (size_t i = 0; i < figures->device_count; i++)
        figures->devices[i].step = metrics->step_results[i];
    pthread_mutex_unlock(&metrics->progress_lock);
}

/* Takes the lock. False if there is no meter any more. */
static bool refresh(struct metrics *metrics)
{
    pthread_mutex_lock(&metrics->lock);
    if (!metrics->meter)
        return false;
    int64_t ready_ns = metrics->start_ns + metrics->lag_ns + REUSE_NS;
    while (!metrics->finished && session_now_ns(metrics->meter) < ready_ns)
        session_wait(metrics->meter, &metrics->ended, 0, ready_ns);

    int64_t now_ns = session_now_ns(metrics->meter);
    bool running = !metrics->finished;
    if (running && metrics->page_ns != 0 && now_ns - metrics->page_ns < REUSE_NS)
        return true;
    metrics->figures.running = running;
    metrics->page_ns = now_ns;
    bool with_coarse =
        !running || metrics->coarse_ns == 0 || now_ns - metrics->coarse_ns >= COARSE_REUSE_NS;
    if (with_coarse)
        metrics->coarse_ns = now_ns;
    read_curves(metrics, now_ns, with_coarse);
    read_states(metrics);
    if (with_coarse || !metrics->total_is_coarse)
        read_progress(metrics);
    text_clear(&metrics->page);
    struct exposition page = {&metrics->page, metrics->dialect->prefix, metrics->labels};
    metrics->dialect->write(&page, &metrics->figures);
    return true;
}

bool metrics_page(struct metrics *metrics, struct text *out)
{
    bool alive = refresh(metrics);
    if (alive) {
        text_add_bytes(out, text_string(&metrics->page), metrics->page.length);
        out->failed |= metrics->page.failed;
    }
    pthread_mutex_unlock(&metrics->lock);
    return alive;
}

static void write_otlp(struct metrics *metrics, struct text *out)
{
    const struct dialect *dialect = metrics->dialect;
    const struct page_figures *figures = &metrics->figures;
    /* Points have the time up to which the counters run, and a later one than any before. */
    int64_t time_ns = figures->running
                          ? metrics->page_ns - metrics->lag_ns
                          : metrics->start_ns + llround(figures->run.total.duration_s * NS_PER_S);
    metrics->pushed_wall_ns =
        max_ns(session_wall_ns(metrics->meter, time_ns), metrics->pushed_wall_ns + NS_PER_MS);
    struct otlp_message message = {out, metrics->start_wall_ns, metrics->pushed_wall_ns};
    otlp_begin(&message, &metrics->resource, dialect->scope);
    if (dialect->write_more)
        dialect->write_more(&message, figures);
    dialect->write(&(struct exposition){.prefix = dialect->prefix,
                                        .common = metrics->labels,
                                        .otlp = &message,
                                        .unpushed = dialect->unpushed},
                   figures);
    otlp_end(&message);
}

bool metrics_otlp(struct metrics *metrics, struct text *out)
{
    text_clear(out);
    bool alive = refresh(metrics);
    if (alive)
        write_otlp(metrics, out);
    pthread_mutex_unlock(&metrics->lock);
    return alive && !out->failed;
}

bool metrics_health(struct metrics *metrics, struct text *out)
{
    const struct page_figures *figures = &metrics->figures;
    bool well = refresh(metrics) && figures->running && figures->device_count > 0;
    if (!well)
        text_add(out, "nothing is being measured; `joules doctor` says why\n");
    for (size_t i = 0, count = well ? figures->device_count : 0; i < count; i++) {
        const joules_device *device = figures->devices[i].device;
        if (figures->devices[i].up)
            continue;
        well = false;
        text_printf(out, "%s%d (", joules_kind_name(device->kind), device->index);
        text_add_printable(out, device->id);
        text_add(out, ") gives no readings\n");
    }
    pthread_mutex_unlock(&metrics->lock);
    if (well)
        text_add(out, "ok\n");
    return well;
}

void metrics_finish(struct metrics *metrics)
{
    metrics->finished = true;
    wakeup_signal(&metrics->ended);
}

void metrics_release(struct metrics *metrics)
{
    metrics_finish(metrics);
    pthread_mutex_lock(&metrics->lock);
    metrics->meter = NULL;
    pthread_mutex_unlock(&metrics->lock);
}
