/* The paragraph for a paper's methods. A sentence is left out unless the records bear it out. */
#include "render/report/print.h"

#include "carbon/footprint.h"
#include "record/fields.h"
#include "render/figure.h"

enum { MOST_NAMED = 8 };

struct paragraph {
    const struct report *report;
    struct pool pool;
    const char *text;
};

#define ADD_SENTENCE(paragraph, ...)                                                               \
    ((paragraph)->text = pool_join(&(paragraph)->pool, (paragraph)->text, " ",                     \
                                   pool_printf(&(paragraph)->pool, __VA_ARGS__)))

/* Texts, and how often each has come. Past MOST_NAMED kinds, the rest count together. */
struct tally {
    struct name_index index;
    size_t counts[MOST_NAMED + 1];
};

static void tally_add(struct tally *tally, struct pool *pool, const char *text)
{
    tally->counts[name_number(&tally->index, pool, text, MOST_NAMED)]++;
}

/* Such as "8x A; 2x B" or, without counts, "A and B". */
static const char *tally_text(const struct tally *tally, struct pool *pool, bool with_counts)
{
    const char *list = "", *joint = with_counts ? "; " : " and ";
    for (size_t i = 0; i < tally->index.names.count; i++) {
        const char *name = tally->index.names.items[i];
        list = pool_join(pool, list, joint,
                         with_counts ? pool_printf(pool, "%zux %s", tally->counts[i], name) : name);
    }
    return pool_join(pool, list, joint, tally->counts[MOST_NAMED] ? "others" : "");
}

static const char *source_text(struct pool *pool, const char *source)
{
    static const char *const meanings[][2] = {
        {"buffer", "the driver's buffer of power readings"},
        {"instant", "readings of instant power"},
        {"average", "readings of averaged power"},
        {"polled", "readings of power"},
        {"counter", "the energy counter"},
    };
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (strcmp(source, meanings[i][0]) == 0)
            return meanings[i][1];
    return *source ? pool_printf(pool, "the source '%s'", source) : "";
}

static const char *device_text(struct pool *pool, const struct record_device *device)
{
    const char *facts = device->kind, *source = source_text(pool, device->source);
    if (isfinite(device->power_limit_w))
        facts = pool_printf(pool, "%s, limited to %g W", facts, device->power_limit_w);
    if (*source)
        facts = pool_printf(pool, "%s, from %s", facts, source);
    facts = pool_join(pool, facts, " through ", device->sensor);
    return pool_printf(pool, "%s (%s)", *device->name ? device->name : "unnamed device", facts);
}

static void add_devices(struct paragraph *paragraph)
{
    const struct report *report = paragraph->report;
    struct pool *pool = &paragraph->pool;
    struct tally writers = {0}, drivers = {0}, devices = {0};
    for (size_t i = 0; i < report->record_count; i++) {
        if (*report->records[i]->writer)
            tally_add(&writers, pool, report->records[i]->writer);
        if (*report->records[i]->driver_version)
            tally_add(&drivers, pool, report->records[i]->driver_version);
    }
    for (size_t i = 0; i < report->device_count; i++)
        if (report->devices[i].is.in_total && report->devices[i].piece_count > 0)
            tally_add(&devices, pool, device_text(pool, &report->devices[i].is));
    ADD_SENTENCE(
        paragraph, "%s on %s: %s.",
        pool_join(pool, "Energy was recorded", " with ", tally_text(&writers, pool, false)),
        report->node_count > 1 ? pool_printf(pool, "%zu nodes", report->node_count) : "one machine",
        tally_text(&devices, pool, true));
    if (drivers.index.names.count > 0)
        ADD_SENTENCE(paragraph, "The driver's version was %s.", tally_text(&drivers, pool, false));
}

static const char *bounded(struct pool *pool, double energy_j, double error_j)
{
    return pool_join(pool, figure(energy_j, "J").text, " ", figure_bound(error_j, " J").text);
}

static void add_figures(struct paragraph *paragraph)
{
    const struct report *report = paragraph->report;
    const joules_result *total = &report->total;
    const struct sums *steps = &report->steps.sums;
    const struct unit_sum *units = &report->units;
    struct pool *pool = &paragraph->pool;
    ADD_SENTENCE(paragraph, "The %s is %s (%s) in %s, idle power included.",
                 total->complete ? "total" : "total, which is incomplete and so too low,",
                 bounded(pool, total->energy_j, total->error_j),
                 figure_prefixed(total->energy_j / J_PER_WH, "Wh").text,
                 figure(total->duration_s, "s").text);
    if (isfinite(steps->mean_j))
        ADD_SENTENCE(paragraph, "The mean energy per step is %s, over %s step%s.",
                     bounded(pool, steps->mean_j, steps->mean_error_j),
                     figure_count(steps->count).text, steps->count == 1 ? "" : "s");
    if (isfinite(energy_per_unit_j(units)))
        ADD_SENTENCE(paragraph, "The energy per %s, over %s, is %s.",
                     *units->name ? units->name : "unit",
                     units->of_run ? "the whole run" : "the steps",
                     bounded(pool, energy_per_unit_j(units), error_per_unit_j(units)));
    if (!total->complete && (isfinite(steps->mean_j) || isfinite(energy_per_unit_j(units))))
        ADD_SENTENCE(paragraph, "Energy may be missing from these figures too.");
    if (isnan(total->error_j))
        ADD_SENTENCE(paragraph, "No bound is known for the total.");
    if (isfinite(total->error_j) || isfinite(steps->mean_error_j) ||
        isfinite(error_per_unit_j(units)))
        ADD_SENTENCE(paragraph, "Bounds hold with 95%% confidence and cover timing and sampling, "
                                "but not the sensors' gain error or the variation between runs.");
}

static void add_carbon(struct paragraph *paragraph, const joules_footprint *footprint)
{
    if (!isfinite(footprint->co2e_g))
        return;
    struct pool *pool = &paragraph->pool;
    struct text origin = {0};
    footprint_add_origin(&origin, footprint);
    ADD_SENTENCE(paragraph, "This energy stands for %s (%s)%s.",
                 pool_join(pool, figure(footprint->co2e_g, "gCO2e").text, ", at ",
                           figure(footprint->intensity_g_per_kwh, "gCO2e/kWh").text),
                 text_string(&origin),
                 isfinite(footprint->pue) ? pool_printf(pool, " and a PUE of %g", footprint->pue)
                                          : "");
    text_free(&origin);
}

static void add_omissions(struct paragraph *paragraph, const joules_footprint *footprint)
{
    const struct report *report = paragraph->report;
    struct pool *pool = &paragraph->pool;
    struct tally aside = {0};
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *device = &report->devices[i].is;
        if (!device->in_total && device_is_countable(device) && isfinite(device->total.energy_j))
            tally_add(&aside, pool, pool_printf(pool, "%s (%s)", device->name, device->kind));
    }
    if (aside.index.names.count > 0)
        ADD_SENTENCE(paragraph, "These were measured too, and not added to the total: %s.",
                     tally_text(&aside, pool, true));
    ADD_SENTENCE(paragraph, "The total leaves out whatever its devices' sensors do not cover%s.",
                 isfinite(footprint->co2e_g)
                     ? ", and the carbon figure also leaves out the making of the hardware"
                     : "");
}

static void add_caveats(struct paragraph *paragraph)
{
    const struct report *report = paragraph->report;
    bool other_job = false, whole_board = false, throttled = false, inseparable = false;
    bool attached = false, logged = false;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *device = &report->devices[i].is;
        other_job |= device->in_total && device->other_pid > 0;
        whole_board |= device->in_total && device->shared;
        throttled |= device->in_total && device->throttle_reasons;
        logged |= device->in_total && strcmp(device->sensor, "nvidia-smi") == 0;
    }
    for (size_t i = 0; i < report->record_count; i++)
        for (size_t j = 0; j < report->records[i]->warnings.count; j++)
            attached |= strstr(report->records[i]->warnings.items[j], ATTACHED_WORDS) != NULL;
    for (size_t i = 0; i < report->phase_count; i++)
        inseparable |= !report->phases[i].separable;
    const struct {
        bool applies;
        const char *sentence;
    } caveats[] = {
        {report->is_modelled,
         "The total is an estimate, since it uses the maker's model of power."},
        {attached, "Measuring began after the job did, and its earlier energy is left out."},
        {logged, "The readings come from a log, so the bound does not cover a load that repeats in "
                 "step with its polls."},
        {other_job, "Another job shared a GPU, and its energy is included."},
        {whole_board, "The job had only a part of a board, and the whole board is counted."},
        {report_is_tuned(report), "The power limit was tuned to lower values during the run."},
        {throttled, "A GPU was throttled for some of the time."},
        {*report->steps.sums.cause,
         "The readings could not separate the steps from the time around them."},
        {inseparable, "The readings could not separate some phases from their neighbours."},
        {report_exit_code(report) > 0, "The measured command failed."},
    };
    for (size_t i = 0; i < sizeof caveats / sizeof *caveats; i++)
        if (caveats[i].applies)
            ADD_SENTENCE(paragraph, "%s", caveats[i].sentence);
}

void print_methods(struct document *out, const struct report *report,
                   const joules_footprint *footprint)
{
    struct paragraph paragraph = {report, .text = ""};
    if (isfinite(report->total.energy_j)) {
        add_devices(&paragraph);
        add_figures(&paragraph);
        add_carbon(&paragraph, footprint);
        add_omissions(&paragraph, footprint);
        add_caveats(&paragraph);
    } else {
        ADD_SENTENCE(&paragraph, "No energy was measured.");
        if (isfinite(report->estimated_energy_j))
            ADD_SENTENCE(&paragraph, "The estimate of %s comes from %s.",
                         figure(report->estimated_energy_j, "J").text,
                         report->estimate_model ? report->estimate_model : "a model");
    }
    document_remark(out, "", paragraph.text);
    pool_free(&paragraph.pool);
}
