/* The figures that are compared, and their noise. */
#include "merge/diff.h"

#include "merge/merge.h"

enum { MOST_PHASES_COMPARED = 64 };

/* Servers did like work if their prompt tokens per output token agree this well. */
#define LIKE_TRAFFIC 0.02

/* One run's figure. */
struct run_figure {
    double value;
    double error;           /* The meter's bound. */
    struct moments scatter; /* Of batches of the run, in the figure's unit. */
};

/* A figure of which `part` varies as the steps or windows do. */
static struct run_figure figure_of(double value, double error, struct moments scatter, double part)
{
    double scale = part / scatter.mean;
    scatter.squares *= scale * scale;
    scatter.mean = value;
    if (!isfinite(scale))
        scatter.count = 0;
    return (struct run_figure){value, error, scatter};
}

enum compared {
    ENERGY,
    DURATION,
    POWER,
    PEAK,
    KIND,
    STEPS,
    STEP_ENERGY,
    STEP_DURATION,
    STEP_POWER,
    UNITS,
    UNIT_ENERGY,
    REQUESTS,
    PROMPT_TOKENS,
    OUTPUT_TOKENS,
    REQUEST_ENERGY,
    PROMPT_TOKEN_ENERGY,
    OUTPUT_TOKEN_ENERGY,
    WHOLE_TOKEN_ENERGY,
    PHASE_ENERGY,
    PHASE_DURATION,
    PHASE_POWER,
    PHASE_UNIT_ENERGY
};

static const struct diff_row templates[] = {
    [ENERGY] = {"total_energy_j", "energy", "J"},
    [DURATION] = {"duration_s", "time", "s"},
    [POWER] = {"avg_power_w", "power", "W"},
    [PEAK] = {"peak_power_w", "peak power", "W"},
    [KIND] = {"energy_j", "energy", "J"},
    [STEPS] = {"steps", "steps", "", .is_count = true},
    [STEP_ENERGY] = {"mean_step_energy_j", "energy per step", "J"},
    [STEP_DURATION] = {"mean_step_duration_s", "time per step", "s"},
    [STEP_POWER] = {"step_power_w", "power in steps", "W"},
    [UNITS] = {"units", "units", "", .is_count = true},
    [UNIT_ENERGY] = {"energy_per_unit_j", "energy per unit", "J"},
    [REQUESTS] = {"requests", "requests", "", .is_count = true},
    [PROMPT_TOKENS] = {"prompt_tokens", "prompt tokens", "", .is_count = true},
    [OUTPUT_TOKENS] = {"output_tokens", "output tokens", "", .is_count = true},
    [REQUEST_ENERGY] = {"energy_per_request_j", "energy per request", "J"},
    [PROMPT_TOKEN_ENERGY] = {"energy_per_prompt_token_j", "energy per prompt token", "J"},
    [OUTPUT_TOKEN_ENERGY] = {"energy_per_output_token_j", "energy per output token", "J"},
    [WHOLE_TOKEN_ENERGY] = {"all_energy_per_output_token_j", "all energy per output token", "J"},
    [PHASE_ENERGY] = {"mean_energy_j", "energy each", "J"},
    [PHASE_DURATION] = {"mean_duration_s", "time each", "s"},
    [PHASE_POWER] = {"avg_power_w", "power", "W"},
    [PHASE_UNIT_ENERGY] = {"energy_per_unit_j", "energy per unit", "J"},
};

static bool is_of_units(enum compared what)
{
    return what == UNITS || what == UNIT_ENERGY || what == PHASE_UNIT_ENERGY;
}

static const struct record_phase *phase_named(const struct report *run, const char *name)
{
    for (size_t i = 0; i < run->phase_count; i++)
        if (strcmp(run->phases[i].name, name) == 0)
            return &run->phases[i];
    return NULL;
}

/* The run's own, or a phase's. */
static struct unit_sum units_of(const struct report *run, const char *name)
{
    const struct record_phase *phase = name ? phase_named(run, name) : NULL;
    return phase ? phase->units : name ? units_unknown() : run->units;
}

/* The units that are compared: the baseline's, under the first name that any run gives them. */
static struct unit_sum common_units(const struct diff *diff, const char *name)
{
    struct unit_sum common = units_unknown();
    for (const struct side *side = diff->sides; side < diff->sides + diff->side_count; side++)
        for (size_t i = 0; i < side->run_count; i++) {
            struct unit_sum units = units_of(&side->runs[i], name);
            if (!units_clash(&common, &units))
                units_add_count(&common, &units);
        }
    return common;
}

static struct run_figure phase_figure(const struct record_phase *phase, enum compared what)
{
    const joules_result *total = &phase->total;
    const struct batch_moments *scatter = &phase->scatter;
    double each_j = total->energy_j / phase->count, each_s = total->duration_s / phase->count;
    double unit_j = energy_per_unit_j(&phase->units), power_w = total->avg_power_w;
    const struct run_figure figures[] = {
        [PHASE_ENERGY] = figure_of(each_j, total->error_j / phase->count, scatter->energy, each_j),
        [PHASE_DURATION] = figure_of(each_s, NAN, scatter->duration, each_s),
        [PHASE_POWER] =
            figure_of(power_w, total->error_j / total->duration_s, scatter->power, power_w),
        [PHASE_UNIT_ENERGY] =
            figure_of(unit_j, error_per_unit_j(&phase->units), scatter->energy, unit_j),
    };
    return figures[what];
}

static struct run_figure own_figure(const struct report *run, enum compared what)
{
    const joules_result *total = &run->total;
    const struct batch_moments *scatter = &run->steps.scatter;
    const struct sums *sums = &run->steps.sums;
    const struct unit_sum *units = &run->units;
    double step_j = run->steps.step_energy_j.mean, step_s = run->steps.step_duration_s.mean;
    double power_w = total->avg_power_w, step_w = step_j / step_s,
           unit_j = energy_per_unit_j(units);
    /* Under another scope steps have no bound, and only the run's own is known. */
    double step_error_j =
        isnan(sums->mean_error_j) ? total->error_j / sums->count : sums->mean_error_j;
    double unit_error_j = (isnan(units->error_j) ? total->error_j : units->error_j) / units->count;
    const struct run_figure figures[] = {
        [ENERGY] =
            figure_of(total->energy_j, total->error_j, scatter->energy, sums->total.energy_j),
        [DURATION] = figure_of(total->duration_s, NAN, scatter->duration, step_s * sums->count),
        [POWER] = figure_of(power_w, total->error_j / total->duration_s, scatter->power, power_w),
        [PEAK] = {total->peak_power_w, NAN},
        [STEPS] = {sums->count ? sums->count : NAN, NAN},
        [STEP_ENERGY] = figure_of(step_j, step_error_j, scatter->energy, step_j),
        [STEP_DURATION] = figure_of(step_s, NAN, scatter->duration, step_s),
        [STEP_POWER] = figure_of(step_w, step_error_j / step_s, scatter->power, step_w),
        [UNITS] = {units->count, NAN},
        [UNIT_ENERGY] = figure_of(unit_j, unit_error_j, scatter->energy,
                                  units->of_run ? sums->total.energy_j / units->count : unit_j),
    };
    return figures[what];
}

/* These are with idle, so that a slower server pays for its time, and one never seen idle compares.
 */
static struct run_figure serving_figure(const struct report_serving *serving, enum compared what)
{
    const struct token_energy *tokens = &serving->tokens;
    struct per_token each = token_energy_each(tokens, true);
    double request_j = serving->each[true].mean;
    const struct run_figure figures[] = {
        [REQUESTS] = {serving->count, NAN},
        [PROMPT_TOKENS] = {serving->prompt_tokens, NAN},
        [OUTPUT_TOKENS] = {serving->output_tokens, NAN},
        [REQUEST_ENERGY] = {request_j, request_j * each.whole.error_j / each.whole.energy_j},
        [PROMPT_TOKEN_ENERGY] = {each.prompt.energy_j, each.prompt.error_j},
        [OUTPUT_TOKEN_ENERGY] = {each.output.energy_j, each.output.error_j},
        [WHOLE_TOKEN_ENERGY] = {each.whole.energy_j, each.whole.error_j},
    };
    return serving->count > 0 ? figures[what] : (struct run_figure){NAN, NAN};
}

/* `name` is that of a kind of device or of a phase; or NULL. */
static struct run_figure find_figure(const struct report *run, enum compared what, const char *name)
{
    if (what >= REQUESTS && what <= WHOLE_TOKEN_ENERGY)
        return serving_figure(&run->serving, what);
    if (!name)
        return own_figure(run, what);
    for (size_t i = 0; what == KIND && i < run->kind_count; i++)
        if (strcmp(run->kinds[i].name, name) == 0)
            return (struct run_figure){run->kinds[i].total.energy_j, run->kinds[i].total.error_j};
    const struct record_phase *phase = what == KIND ? NULL : phase_named(run, name);
    return phase ? phase_figure(phase, what) : (struct run_figure){NAN, NAN};
}

/* A side's figure: its one run's, or the mean of its repeats with their scatter. */
struct side_figure {
    struct run_figure figure;
    bool repeated;
};

static struct side_figure side_figure_of(const struct side *side, enum compared what,
                                         const char *name, const struct unit_sum *common)
{
    struct run_figure figure = {NAN, NAN};
    struct moments runs = {0};
    for (size_t i = 0; i < side->run_count; i++) {
        struct unit_sum units =
            is_of_units(what) ? units_of(&side->runs[i], name) : units_unknown();
        if (units_clash(common, &units))
            return (struct side_figure){{NAN, NAN}};
        struct run_figure own = find_figure(&side->runs[i], what, name);
        figure = isfinite(own.value) ? own : figure;
        moments_add(&runs, isfinite(own.value) ? own.value : NAN);
    }
    return runs.count > 1 ? (struct side_figure){{runs.mean, NAN, runs}, true}
                          : (struct side_figure){figure};
}

static double noise_between(const struct side_figure *a, const struct side_figure *b)
{
    const struct moments *first = &a->figure.scatter, *second = &b->figure.scatter;
    if (a->repeated != b->repeated) {
        /* Where one more of the repeats would be expected to fall. */
        const struct moments *runs = a->repeated ? first : second;
        return moments_margin(runs, CONFIDENCE) * sqrt((double)runs->count + 1);
    }
    double margin = contrast_welch(first, second, CONFIDENCE).margin;
    return sqrt(plus(margin * margin, plus(pow(a->figure.error, 2), pow(b->figure.error, 2))));
}

static void add_row(struct diff *diff, enum compared what, const char *name)
{
    struct diff_row row = templates[what];
    row.changes = pool_array(&diff->pool, diff->side_count, sizeof *row.changes);
    struct unit_sum common = is_of_units(what) ? common_units(diff, name) : units_unknown();
    row.unit_name = common.name;
    if (*common.name)
        row.title = what == UNITS ? pool_printf(&diff->pool, "units (%s)", common.name)
                                  : pool_printf(&diff->pool, "energy per %s", common.name);
    struct side_figure baseline = side_figure_of(diff->sides, what, name, &common);
    size_t known = 0;
    for (size_t i = 0; i < diff->side_count; i++) {
        struct side_figure own = side_figure_of(&diff->sides[i], what, name, &common);
        double difference = own.figure.value - baseline.figure.value;
        double noise = row.is_count || isnan(difference) ? NAN : noise_between(&baseline, &own);
        row.changes[i] =
            (struct change){own.figure.value, difference / baseline.figure.value, noise,
                            fabs(difference) > noise + 1e-9 * baseline.figure.value};
        known += !isnan(own.figure.value);
    }
    if (what == KIND) {
        row.key = pool_printf(&diff->pool, "%s_%s", name, row.key);
        row.title = pool_printf(&diff->pool, "%s %s", name, row.title);
    } else {
        row.phase = name;
    }
    if (known >= (what == KIND ? diff->side_count : 1))
        *POOL_ADD(&diff->pool, diff->rows, diff->row_count) = row;
}

/* NULL unless both the baseline and the side have it. */
static const struct diff_row *row_of(const struct diff *diff, enum compared what, size_t side)
{
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++)
        if (!row->phase && strcmp(row->key, templates[what].key) == 0)
            return isnan(row->changes[side].share) ? NULL : row;
    return NULL;
}

static bool differs(const struct diff *diff, enum compared what, size_t side)
{
    const struct diff_row *row = row_of(diff, what, side);
    return row && fabs(row->changes[side].share) > 1e-9;
}

static bool did_other_work(const struct diff *diff, size_t side)
{
    return differs(diff, UNITS, side) || differs(diff, STEPS, side);
}

static bool has_other_units(const struct side *side, const struct unit_sum *common)
{
    bool clash = false;
    for (size_t i = 0; i < side->run_count; i++)
        clash |= units_clash(common, &side->runs[i].units);
    return clash;
}

static bool had_like_traffic(const struct diff *diff, size_t side)
{
    const struct diff_row *prompts = row_of(diff, PROMPT_TOKENS, side);
    const struct diff_row *outputs = row_of(diff, OUTPUT_TOKENS, side);
    return prompts && outputs &&
           fabs((1 + prompts->changes[side].share) / (1 + outputs->changes[side].share) - 1) <=
               LIKE_TRAFFIC;
}

enum { MOST_JUDGED = 3 };

/* Stores the rows by which a side is judged, of which any may be NULL. False if all are. */
static bool find_judged(const struct diff *diff, size_t side,
                        const struct diff_row *judged[MOST_JUDGED])
{
    judged[0] = judged[1] = judged[2] = NULL;
    if (row_of(diff, REQUESTS, side)) {
        /* Longer prompts raise the whole energy per output token, through no fault of a server. */
        judged[0] = had_like_traffic(diff, side) ? row_of(diff, WHOLE_TOKEN_ENERGY, side) : NULL;
        judged[1] = row_of(diff, OUTPUT_TOKEN_ENERGY, side);
        judged[2] = row_of(diff, PROMPT_TOKEN_ENERGY, side);
    } else if (did_other_work(diff, side)) {
        judged[0] = row_of(diff, UNIT_ENERGY, side);
    } else {
        judged[0] = row_of(diff, ENERGY, side);
        judged[1] = row_of(diff, STEP_ENERGY, side);
    }
    return judged[0] || judged[1] || judged[2];
}

/* Fewer steps may be larger ones, so the energy per step says nothing by itself. */
static const char *why_unjudged(const struct diff *diff, size_t side)
{
    const struct diff_row *judged[MOST_JUDGED];
    if ((diff->sides->runs->serving.count > 0) != (diff->sides[side].runs->serving.count > 0))
        return "only one of it and the baseline has requests; measure both in the same way";
    if (row_of(diff, REQUESTS, side))
        return find_judged(diff, side, judged)
                   ? NULL
                   : "it and the baseline have no energy per token that compares; send both the "
                     "same requests, with their counts of tokens, or enough of them for a fit";
    struct unit_sum common = common_units(diff, NULL);
    if (has_other_units(diff->sides, &common) || has_other_units(&diff->sides[side], &common))
        return "its units and the baseline's are not of one kind; give both the same --unit, and "
               "count both by the step or both by the run";
    if (did_other_work(diff, side) && !row_of(diff, UNIT_ENERGY, side))
        return "it did other work than the baseline, and they do not both have units; give them "
               "with --units-per-step or --units-per-run, or with step(units=) in Python";
    return NULL;
}

void diff_compare(struct diff *diff)
{
    const struct report *baseline = diff->sides[0].runs;
    diff->rows = pool_array(&diff->pool, 0, sizeof *diff->rows);
    for (enum compared what = ENERGY; what < PHASE_ENERGY; what++) {
        if (what != KIND)
            add_row(diff, what, NULL);
        for (size_t i = 0; what == KIND && i < baseline->kind_count; i++)
            if (strcmp(baseline->kinds[i].name, diff->scope) != 0)
                add_row(diff, what, baseline->kinds[i].name);
    }
    for (size_t i = 1; i < diff->side_count; i++)
        if ((diff->sides[i].unjudged = why_unjudged(diff, i)))
            texts_add_once(&diff->notes, &diff->pool,
                           pool_printf(&diff->pool, "cannot judge %s: %s", diff->sides[i].name,
                                       diff->sides[i].unjudged));
    if (baseline->serving.count > 0)
        texts_add_once(&diff->notes, &diff->pool,
                       "the energy per request and per token includes the idle draw while requests "
                       "were open, and depends on the load, so compare servers under the same one");
    struct texts phases = {0};
    for (const struct side *side = diff->sides; side < diff->sides + diff->side_count; side++)
        for (size_t i = 0; i < side->runs->phase_count; i++)
            if (report_phase_is_among_costliest(side->runs, i, MOST_PHASES_COMPARED))
                texts_add_once(&phases, &diff->pool, side->runs->phases[i].name);
            else
                texts_add_once(&diff->notes, &diff->pool,
                               "only the 64 costliest phases of each side are compared");
    for (size_t i = 0; i < phases.count; i++)
        for (enum compared what = PHASE_ENERGY; what <= PHASE_UNIT_ENERGY; what++)
            add_row(diff, what, phases.items[i]);
}

const struct diff_row *diff_regression(const struct diff *diff, size_t side, double limit)
{
    if (diff->sides[side].unjudged)
        return NULL;
    const struct diff_row *judged[MOST_JUDGED];
    find_judged(diff, side, judged);
    for (size_t i = 0; i < MOST_JUDGED; i++) {
        const struct change *change = judged[i] ? &judged[i]->changes[side] : NULL;
        if (change && change->share > limit + 1e-12 &&
            (change->exceeds_noise || isnan(change->noise)))
            return judged[i];
    }
    return NULL;
}
