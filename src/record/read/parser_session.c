/* The rows that are kept: session_start, phase and session_end. */
#include "base/secrets.h"
#include "record/read/parser.h"

#include <stdio.h>
#include <string.h>

enum { MOST_DEVICES = 4096 };

static const char *keep(struct pool *pool, const struct json_node *object, const char *key)
{
    const char *string = member_string(object, key);
    return *string ? pool_string(pool, string) : "";
}

static struct texts keep_all(struct pool *pool, const struct json_node *object, const char *key)
{
    struct texts texts = {0};
    const struct json_node *strings = member_array(object, key);
    for (const struct json_node *item = NULL; (item = node_next(strings, item));)
        if (item->type == NODE_STRING)
            texts_add(&texts, pool, pool_string(pool, item->string));
    return texts;
}

/* Other tools' records, and our older ones, hold secrets in their commands and labels. */
static void read_masked(struct row_parser *parser, const struct json_node *root,
                        struct record *record, struct pool *pool)
{
    struct text *masked = &parser->name;
    record->command = keep_all(pool, root, "cmd");
    for (size_t i = record->command.count; i-- > 0;) {
        text_clear(masked);
        secrets_add_argument(masked, i ? record->command.items[i - 1] : "",
                             record->command.items[i]);
        record->command.items[i] = pool_string(pool, text_string(masked));
    }
    const struct json_node *labels = node_as(node_member(root, "labels"), NODE_OBJECT);
    for (const struct json_node *label = NULL; (label = node_next(labels, label));) {
        text_clear(masked);
        secrets_add_value(masked, label->key, node_string(label));
        texts_add(&record->labels, pool, pool_string(pool, label->key));
        texts_add(&record->labels, pool, pool_string(pool, text_string(masked)));
    }
}

static bool is_in_scope(const struct record_device *device, const char *scope)
{
    return device_is_countable(device) && (scope_parse(scope) & scope_parse(device->kind));
}

static void apply_scope(struct record *record, const char *scope)
{
    record->scope = scope;
    for (size_t i = 0; i < record->device_count; i++)
        record->devices[i].in_total = is_in_scope(&record->devices[i], scope);
}

static struct record_device read_device(struct row_parser *parser, const struct json_node *entry,
                                        const struct record *record, bool is_matcha,
                                        struct pool *pool)
{
    struct record_device device = {
        .id = pool_string(pool, member_identity(entry)),
        .name = keep(pool, entry, "name"),
        .kind = is_matcha ? "gpu" : keep(pool, entry, "kind"),
        .sensor = keep(pool, entry, "sensor"),
        .source = is_matcha ? record->energy_source : keep(pool, entry, "source"),
        .index = member_int(entry, node_member(entry, "index") ? "index" : "idx"),
        .power_limit_w = member_figure(parser, entry, "power_limit_w"),
        .inside = member_bool(entry, "inside", false),
        .shared = member_bool(entry, "shared", false),
        .estimate = member_bool(entry, "estimate", false),
        .total = result_unknown(),
        .estimated_energy_j = NAN,
        .other_pid = -1,
        .blur_s = NAN,
    };
    /* Older records of a Mac do not say that its figures are modelled. */
    device.modelled = member_bool(entry, "modelled", strcmp(device.sensor, "apple") == 0);
    device.in_total = member_bool(entry, "in_total", is_in_scope(&device, record->scope));
    if (device.index < 0) {
        device.index = 0;
        for (size_t i = 0; i < record->device_count; i++)
            device.index += strcmp(record->devices[i].kind, device.kind) == 0;
    }
    if (!*device.id)
        device.id = pool_printf(pool, "%s%d", device.kind, device.index);
    return device;
}

/* matcha's records have `gpus` alone, and no scope. */
static void read_devices(struct row_parser *parser, const struct json_node *root,
                         struct record *record, struct pool *pool)
{
    bool is_matcha = !member_array(root, "devices");
    const struct json_node *entries = member_array(root, is_matcha ? "gpus" : "devices");
    if (entries && entries->count > MOST_DEVICES) {
        member_fault(parser, "devices", "lists more than 4096");
        return;
    }
    record->scope = keep(pool, root, "scope");
    record->devices = POOL_NEW(pool, struct record_device, entries ? entries->count : 0);
    record->device_count = 0;
    unsigned kinds = 0;
    for (const struct json_node *entry = NULL; (entry = node_next(entries, entry));) {
        struct record_device device = read_device(parser, entry, record, is_matcha, pool);
        kinds |= device_is_countable(&device) ? scope_parse(device.kind) : 0;
        record->devices[record->device_count++] = device;
    }
    record->scope_stated = node_as(node_member(root, "scope"), NODE_STRING);
    if (!record->scope_stated)
        apply_scope(record, is_matcha && entries
                                ? "gpu"
                                : scope_string(pool, scope_without_overlap(scope_default(kinds))));
}

static void read_rates(struct row_parser *parser, const struct json_node *root, struct rates *rates)
{
    const struct json_node *kept = node_as(node_member(root, "rates"), NODE_OBJECT);
    if (!kept)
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

static struct unit_sum read_units(struct row_parser *parser, const struct json_node *root,
                                  struct pool *pool)
{
    double count = member_figure(parser, root, "units");
    if (!(count > 0))
        return units_unknown();
    return (struct unit_sum){count, keep(pool, root, "unit"),
                             count * member_figure(parser, root, "energy_per_unit_j"),
                             count * member_figure(parser, root, "error_per_unit_j"),
                             strcmp(member_string(root, "units_of"), "run") == 0};
}

/* With a NULL `root`, this makes every closing figure unknown. */
static void read_closing(struct row_parser *parser, const struct json_node *root,
                         struct record *record, struct pool *pool)
{
    record->total = member_result(parser, root, "total_energy_j");
    record->exit_code = member_int(root, "exit_code");
    record->limit_tuned = member_bool(root, "power_limit_tuned", false);
    record->estimated_energy_j = member_figure(parser, root, "estimated_energy_j");
    if (*member_string(root, "estimate_model"))
        record->estimate_model = keep(pool, root, "estimate_model");
    record->total_samples = member_figure(parser, root, "total_samples");
    record->total_steps = member_figure(parser, root, "total_steps");
    record->summed_windows = member_figure(parser, root, "summed_windows");
    record->lost_rows = member_figure(parser, root, "lost_rows");
    record->energy_per_step_j = member_figure(parser, root, "energy_per_step_j");
    record->warnings = keep_all(pool, root, "warnings");
    read_rates(parser, root, &record->rates);

    record->before_steps =
        member_result(parser, node_as(node_member(root, "before_steps"), NODE_OBJECT), "energy_j");
    record->after_steps =
        member_result(parser, node_as(node_member(root, "after_steps"), NODE_OBJECT), "energy_j");
    struct sums *steps = &record->steps;
    *steps = sums_unknown();
    steps->count = member_figure(parser, root, "steps");
    steps->total.energy_j = member_figure(parser, root, "step_energy_j");
    steps->total.error_j = member_figure(parser, root, "step_energy_error_j");
    steps->mean_j = member_figure(parser, root, "mean_step_energy_j");
    steps->mean_error_j = member_figure(parser, root, "mean_step_error_j");
    steps->cause = keep(pool, root, "step_cause");
    record->sums_stated = !isnan(steps->count);
    struct unit_sum units = read_units(parser, root, pool);
    record->run_units = units_unknown();
    *(units.of_run ? &record->run_units : &steps->units) = units;
}

struct record *parse_start(struct row_parser *parser, struct pool *pool)
{
    const struct json_node *root = parser->type == ROW_START ? parser->root : NULL;
    const char *ours = member_string(root, "joules_version");
    const char *theirs = member_string(root, "matcha_version");
    int job = member_int(root, "job");
    struct record *record = POOL_NEW(pool, struct record, 1);
    *record = (struct record){
        .run_id = keep(pool, parser->root, "run_id"),
        .session = keep(pool, parser->root, "session"),
        .hostname = keep(pool, root, "hostname"),
        .job = job >= 0 ? pool_printf(pool, "%d", job) : keep(pool, root, "job"),
        .region = keep(pool, root, "region"),
        .writer = *ours     ? pool_printf(pool, "joules %s", ours)
                  : *theirs ? pool_printf(pool, "matcha %s", theirs)
                            : "",
        .driver_version = keep(pool, root, "driver_version"),
        .energy_source = keep(pool, root, "energy_source"),
        .pid = member_int(root, "pid"),
        .rank = parser->rank,
        .node_rank = member_int(root, "node_rank"),
        .world_size = member_int(root, "world_size"),
        .node_count = member_int(root, "node_count"),
        .requeues = member_int(root, "requeues"),
        .restarts = member_int(root, "restarts"),
        .command_nodes = member_int(root, "command_nodes"),
        .takeover = parser->takeover,
        .start_unix_s = parse_unix_s(parser),
        .interval_s = member_figure(parser, root, "interval_ms") / 1000,
        .idle_w = member_figure(parser, root, "idle_w"),
        .rates = RATES_UNSET,
        .lacks_start = !root,
    };
    if (isnan(record->start_unix_s))
        member_fault(parser, "ts", "is not an ISO 8601 time");
    struct texts left = keep_all(pool, root, "left_to_other_ranks");
    for (size_t i = 0; i < left.count; i++)
        record->left_kinds |= scope_parse(left.items[i]);
    read_masked(parser, root, record, pool);
    read_rates(parser, root, &record->rates);
    read_devices(parser, root, record, pool);
    read_closing(parser, NULL, record, pool);
    return parser->problem ? NULL : record;
}

bool parse_phase(struct row_parser *parser, struct record *record, struct pool *pool)
{
    const struct json_node *root = parser->root;
    struct record_phase phase = {
        pool_string(pool, member_name(parser)),
        member_needed(parser, "count"),
        member_figure(parser, root, "start_s"),
        member_result(parser, root, "energy_j"),
        member_bool(root, "separable", true),
        member_bool(root, "fitted", false),
        keep(pool, root, "cause"),
        read_units(parser, root, pool),
    };
    if (!parser->problem && record->phase_count < MOST_PHASES)
        *POOL_ADD(pool, record->phases, record->phase_count) = phase;
    return !parser->problem;
}

/* The totals do not depend on it, so a damaged one is left out and its row is kept. */
static void read_histogram(const struct json_node *histogram, struct record_device *device,
                           struct pool *pool)
{
    const struct json_node *bins = member_array(histogram, "bins");
    if (!bins || bins->count > HISTOGRAM_BINS)
        return;
    struct power_bin *kept = POOL_NEW(pool, struct power_bin, bins->count);
    size_t count = 0;
    for (const struct json_node *bin = NULL; (bin = node_next(bins, bin));) {
        double figures[3];
        const struct json_node *item = NULL;
        for (size_t i = 0; i < 3; i++) {
            item = node_next(node_as(bin, NODE_ARRAY), item);
            if (!item || !(item->number >= 0 && item->number < 1e12))
                return;
            figures[i] = item->number;
        }
        kept[count++] = (struct power_bin){figures[0], figures[1], figures[2]};
    }
    device->bins = kept;
    device->bin_count = count;
    device->blur_s = member_number(histogram, "blur_s");
}

static void read_device_totals(struct row_parser *parser, struct record *record, struct pool *pool)
{
    const struct json_node *entries = member_array(parser->root, "devices"), *entry = NULL;
    if (!node_next(entries, NULL))
        entries = member_array(parser->root, "gpus");
    for (size_t i = 0; (entry = node_next(entries, entry)); i++) {
        struct record_device *device = &record->devices[device_of(record, entry, i)];
        if (device == record->devices + record->device_count)
            continue;
        device->total = member_result(parser, entry, "energy_j");
        device->total.duration_s = record->total.duration_s;
        device->estimated_energy_j = member_figure(parser, entry, "estimated_energy_j");
        device->throttle_reasons = member_throttles(entry);
        device->other_pid = member_int(entry, "other_pid");
        read_histogram(node_member(entry, "power_histogram"), device, pool);
        if (*member_string(entry, "source"))
            device->source = keep(pool, entry, "source");
    }
}

/* The row is read into a copy, so that a damaged one leaves the record as it was. */
bool parse_end(struct row_parser *parser, struct record *record, struct pool *pool)
{
    struct record ended = *record;
    ended.devices = memcpy(POOL_NEW(pool, struct record_device, record->device_count),
                           record->devices, record->device_count * sizeof *record->devices);
    ended.ended = true;
    member_needed(parser, "duration_s");
    read_closing(parser, parser->root, &ended, pool);
    if (record->lacks_start)
        read_devices(parser, parser->root, &ended, pool);
    read_device_totals(parser, &ended, pool);
    if (!ended.scope_stated && *member_string(parser->root, "scope"))
        apply_scope(&ended, keep(pool, parser->root, "scope"));
    if (!parser->problem)
        *record = ended;
    return !parser->problem;
}
