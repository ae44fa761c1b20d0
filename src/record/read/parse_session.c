/* The rows that are kept: session_start, phase and session_end. */
#include "base/secrets.h"
#include "record/read/members.h"
#include "record/read/place.h"

#include <math.h>
#include <string.h>

enum { MOST_DEVICES = 4096 };

static const char *keep(struct pool *pool, const json_t *object, const char *key)
{
    const char *string = member_string(object, key);
    return *string ? pool_string(pool, string) : "";
}

static struct texts keep_all(struct pool *pool, const json_t *strings)
{
    struct texts texts = {0};
    for (size_t i = 0; i < json_array_size(strings); i++)
        if (json_is_string(json_array_get(strings, i)))
            *POOL_ADD(pool, texts.items, texts.count) =
                pool_string(pool, json_string_value(json_array_get(strings, i)));
    return texts;
}

/* Other tools' records, and our older ones, hold secrets. */
static struct texts keep_masked(struct pool *pool, struct texts texts, bool are_labels)
{
    struct text masked = {0};
    const char *before = "";
    for (size_t i = 0; i < texts.count; i++) {
        const char *text = texts.items[i];
        text_clear(&masked);
        if (!are_labels)
            secrets_add_argument(&masked, before, text);
        else if (i % 2 == 1)
            secrets_add_value(&masked, before, text);
        else
            text_add(&masked, text);
        if (strcmp(text, text_string(&masked)) != 0)
            texts.items[i] = pool_string(pool, text_string(&masked));
        before = text;
    }
    text_free(&masked);
    return texts;
}

static struct texts keep_labels(struct pool *pool, json_t *labels)
{
    struct texts texts = {0};
    for (void *at = json_object_iter(labels); at; at = json_object_iter_next(labels, at)) {
        const char *key = json_object_iter_key(at);
        *POOL_ADD(pool, texts.items, texts.count) = pool_string(pool, key);
        *POOL_ADD(pool, texts.items, texts.count) = keep(pool, labels, key);
    }
    return texts;
}

static void apply_scope(struct record *record, const char *scope)
{
    record->scope = scope;
    for (struct record_device *device = record->devices;
         device < record->devices + record->device_count; device++)
        device->in_total =
            device_is_countable(device) && (kinds_named(scope) & kinds_named(device->kind));
}

static const char *usual_scope(const struct record *record, struct pool *pool)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < record->device_count; i++)
        if (device_is_countable(&record->devices[i]))
            kinds |= kinds_named(record->devices[i].kind);
    return kinds_text(pool, kinds_apart(kinds_usual(kinds)));
}

static int index_of(const struct record *record, const json_t *entry, size_t position)
{
    int index = member_int(entry, json_object_get(entry, "index") ? "index" : "idx"), before = 0;
    for (size_t i = 0; index < 0 && i < position; i++)
        before += strcmp(record->devices[i].kind, record->devices[position].kind) == 0;
    return index < 0 ? before : index;
}

/* matcha's records have `gpus` alone, and its session_end gives them no identity. */
static void read_devices(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *entries = json_object_get(parser->root, "devices");
    bool is_matcha = !json_is_array(entries);
    if (is_matcha)
        entries = json_object_get(parser->root, "gpus");
    if (json_array_size(entries) > MOST_DEVICES) {
        member_fault(parser, "devices", "lists more than 4096");
        return;
    }
    record->device_count = json_array_size(entries);
    record->devices = pool_array(pool, record->device_count, sizeof *record->devices);
    for (size_t i = 0; i < record->device_count; i++) {
        const json_t *entry = json_array_get(entries, i);
        struct record_device *device = &record->devices[i];
        *device = device_unknown();
        device->id = pool_string(pool, member_identity(entry));
        device->name = keep(pool, entry, "name");
        device->kind = is_matcha ? "gpu" : keep(pool, entry, "kind");
        device->index = index_of(record, entry, i);
        if (!*device->id)
            device->id = pool_printf(pool, "%s%d", device->kind, device->index);
        device->sensor = keep(pool, entry, "sensor");
        device->source = is_matcha ? record->energy_source : keep(pool, entry, "source");
        device->power_limit_w = member_figure(parser, entry, "power_limit_w");
        device->inside = member_bool(entry, "inside", false);
        device->shared = member_bool(entry, "shared", false);
        /* Older records do not say it of a Mac. */
        device->modelled = member_bool(entry, "modelled", strcmp(device->sensor, "apple") == 0);
        device->estimate = member_bool(entry, "estimate", false);
    }
    record->place->scope_stated = json_is_string(json_object_get(parser->root, "scope"));
    apply_scope(record, record->place->scope_stated ? keep(pool, parser->root, "scope")
                        : is_matcha && entries      ? "gpu"
                                                    : usual_scope(record, pool));
    for (size_t i = 0; record->place->scope_stated && i < record->device_count; i++)
        record->devices[i].in_total =
            member_bool(json_array_get(entries, i), "in_total", record->devices[i].in_total);
}

static void read_rates(struct parser *parser, struct rates *rates)
{
    const json_t *kept = json_object_get(parser->root, "rates");
    if (!json_is_object(kept))
        return;
    struct grid *grid = &rates->grid;
    snprintf(rates->region, sizeof rates->region, "%s", member_string(kept, "region"));
    snprintf(rates->currency, sizeof rates->currency, "%s", member_string(kept, "currency"));
    snprintf(grid->source, sizeof grid->source, "%s", member_string(kept, "source"));
    snprintf(grid->basis, sizeof grid->basis, "%s", member_string(kept, "basis"));
    grid->year = member_int(kept, "year") < 0 ? 0 : member_int(kept, "year");
    grid->g_per_kwh = member_figure(parser, kept, "intensity_g_per_kwh");
    rates->pue = member_figure(parser, kept, "pue");
    rates->price_kwh = member_figure(parser, kept, "price_kwh");
    rates->price_gpu_hour = member_figure(parser, kept, "price_gpu_hour");
}

bool parse_format(struct parser *parser, double *format)
{
    *format = member_figure(parser, parser->root, "format");
    return !parser->problem;
}

bool parse_start(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *root = parser->root;
    record->start_unix_s = member_stamp(root);
    if (isnan(record->start_unix_s))
        member_fault(parser, "ts", "is not an ISO 8601 time");
    record->hostname = keep(pool, root, "hostname");
    int job = member_int(root, "job");
    record->job = job >= 0 ? pool_printf(pool, "%d", job) : keep(pool, root, "job");
    record->launcher = keep(pool, root, "launcher");
    record->region = keep(pool, root, "region");
    const char *ours = member_string(root, "joules_version");
    const char *theirs = member_string(root, "matcha_version");
    if (*ours || *theirs)
        record->writer =
            pool_printf(pool, *ours ? "joules %s" : "matcha %s", *ours ? ours : theirs);
    record->driver_version = keep(pool, root, "driver_version");
    record->energy_source = keep(pool, root, "energy_source");
    record->command = keep_masked(pool, keep_all(pool, json_object_get(root, "cmd")), false);
    record->labels = keep_masked(pool, keep_labels(pool, json_object_get(root, "labels")), true);
    record->pid = member_int(root, "pid");
    record->rank = member_int(root, "rank");
    record->local_rank = member_int(root, "local_rank");
    record->node_rank = member_int(root, "node_rank");
    record->world_size = member_int(root, "world_size");
    record->node_count = member_int(root, "node_count");
    record->requeues = member_int(root, "requeues");
    record->restarts = member_int(root, "restarts");
    record->command_nodes = member_int(root, "command_nodes");
    struct texts left = keep_all(pool, json_object_get(root, "left_to_other_ranks"));
    for (size_t i = 0; i < left.count; i++)
        record->left_kinds |= kinds_named(left.items[i]);
    record->interval_s = member_figure(parser, root, "interval_ms") / 1000;
    read_rates(parser, &record->rates);
    read_devices(parser, record, pool);
    return !parser->problem;
}

static struct unit_sum read_work(struct parser *parser, struct pool *pool)
{
    const json_t *root = parser->root;
    double units = member_figure(parser, root, "units");
    if (!(units > 0))
        return units_unknown();
    return (struct unit_sum){units, keep(pool, root, "unit"),
                             units * member_figure(parser, root, "energy_per_unit_j"),
                             units * member_figure(parser, root, "error_per_unit_j"),
                             strcmp(member_string(root, "units_of"), "run") == 0};
}

static void read_steps(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *root = parser->root;
    struct sums *steps = &record->steps;
    steps->count = member_figure(parser, root, "steps");
    record->sums_stated = !isnan(steps->count);
    steps->total.energy_j = member_figure(parser, root, "step_energy_j");
    steps->total.error_j = member_figure(parser, root, "step_energy_error_j");
    steps->mean_j = member_figure(parser, root, "mean_step_energy_j");
    steps->mean_error_j = member_figure(parser, root, "mean_step_error_j");
    steps->cause = keep(pool, root, "step_cause");
    struct unit_sum units = read_work(parser, pool);
    *(units.of_run ? &record->run_units : &steps->units) = units;
}

bool parse_phase(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *root = parser->root;
    struct record_phase phase = {
        pool_string(pool, member_name(parser)),
        member_needed(parser, root, "count"),
        member_figure(parser, root, "start_s"),
        member_energy(parser, root, "energy_j"),
        member_bool(root, "separable", true),
        member_bool(root, "fitted", false),
        keep(pool, root, "cause"),
        read_work(parser, pool),
    };
    if (!parser->problem && record->phase_count < MOST_PHASES)
        *POOL_ADD(pool, record->phases, record->phase_count) = phase;
    return !parser->problem;
}

/* Stores nothing without a pool, so that a damaged row can be found out first. */
static void read_final_devices(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *entries = json_object_get(parser->root, "devices");
    if (json_array_size(entries) == 0)
        entries = json_object_get(parser->root, "gpus");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        joules_result total = member_energy(parser, entry, "energy_j");
        double estimated_j = member_figure(parser, entry, "estimated_energy_j");
        size_t index = device_of(record, entry, i);
        if (!pool || index == record->device_count)
            continue;
        struct record_device *device = &record->devices[index];
        device->total = total;
        device->total.duration_s = record->total.duration_s;
        device->estimated_energy_j = estimated_j;
        device->throttle_reasons = member_throttles(entry);
        device->other_pid = member_int(entry, "other_pid");
        if (*member_string(entry, "source"))
            device->source = keep(pool, entry, "source");
    }
}

bool parse_end(struct parser *parser, struct record *record, struct pool *pool)
{
    const json_t *root = parser->root;
    struct record ended = *record;
    ended.ended = true;
    ended.total = member_energy(parser, root, "total_energy_j");
    member_needed(parser, root, "duration_s");
    ended.exit_code = member_int(root, "exit_code");
    ended.estimated_energy_j = member_figure(parser, root, "estimated_energy_j");
    if (*member_string(root, "estimate_model"))
        ended.estimate_model = keep(pool, root, "estimate_model");
    ended.total_samples = member_figure(parser, root, "total_samples");
    ended.total_steps = member_figure(parser, root, "total_steps");
    read_rates(parser, &ended.rates);
    ended.summed_windows = member_figure(parser, root, "summed_windows");
    ended.lost_rows = member_figure(parser, root, "lost_rows");
    ended.energy_per_step_j = member_figure(parser, root, "energy_per_step_j");
    read_steps(parser, &ended, pool);
    ended.warnings = keep_all(pool, json_object_get(root, "warnings"));
    if (record->place->headless)
        read_devices(parser, &ended, pool);
    read_final_devices(parser, &ended, NULL);
    if (parser->problem)
        return false;
    *record = ended;
    read_final_devices(parser, record, pool);
    if (!record->place->scope_stated && *member_string(root, "scope"))
        apply_scope(record, keep(pool, root, "scope"));
    return true;
}
