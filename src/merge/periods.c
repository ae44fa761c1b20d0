/*
 * Phases are known by their names. They may lie inside one another, inside steps, or before the
 * first step, so their windows are laid out in time, and a moment goes to the first kind that has
 * it: a checkpoint, then evaluation, then data. What is left outside steps is start-up, the end of
 * the run, or the time between steps.
 *
 * The windows give only proportions, which are applied to the phases' fitted sums. So it is enough
 * to read one record, and the first part of a very long one.
 */
#include "merge/periods.h"

#include "analysis/cover.h"
#include "base/duration.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_ROWS = 300000, NO_KIND = FINDING_KINDS };

/* The pieces of a step that a pause cut in two are training, so they go to no finding. */
enum { PARTIAL_STEP = FINDING_IN_PERIODS, WINDOW_KINDS };

/* In lower case, with letters alone. */
static const struct {
    int kind;
    const char *names;
} spellings[] = {
    {FINDING_CHECKPOINT, " checkpoint checkpoints checkpointing ckpt save saving savecheckpoint "
                         "saveckpt savemodel modelsave "},
    {FINDING_EVALUATION, " evaluation evaluate evaluating eval validation validate validating "
                         "valid val test testing "},
    {FINDING_DATA, " data dataload dataloader dataloading loaddata loader load loading loadbatch "
                   "getbatch nextbatch fetch fetchbatch input datainstep "},
    {PARTIAL_STEP, " partialstep "},
};

static int kind_of_name(const char *name)
{
    char word[24] = " ";
    size_t length = 1;
    for (; *name; name++) {
        if (length + 2 >= sizeof word || (unsigned char)*name > 127)
            return NO_KIND;
        if (isalpha((unsigned char)*name))
            word[length++] = (char)tolower((unsigned char)*name);
    }
    word[length] = ' ';
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (strstr(spellings[i].names, word))
            return spellings[i].kind;
    return NO_KIND;
}

/* A loader is waited for again and again. A plain "load" that comes once is the model's. */
static struct texts lone_loads(const struct record *record, struct pool *pool)
{
    struct texts names = {0};
    for (size_t i = 0; i < record->phase_count; i++) {
        const char *name = record->phases[i].name;
        if (record->phases[i].count == 1 &&
            (strcasecmp(name, "load") == 0 || strcasecmp(name, "loading") == 0))
            texts_add(&names, pool, name);
    }
    return names;
}

static int kind_unless_among(const char *name, const struct texts *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(name, names->items[i]) == 0)
            return NO_KIND;
    return kind_of_name(name);
}

struct laid_window {
    int kind;
    struct time_range range;
    double power_w;
};

/* Where the windows of one kind lie. */
struct window_layout {
    struct run_period all, own; /* With overlap, as in the phases' sums; and without. */
    struct run_period outside[FINDING_IN_PERIODS]; /* Its own part in each period outside steps. */
};

static struct time_range range_of(const struct record_row *row)
{
    return (struct time_range){llround(fmax(0, fmin(row->start_s, 1e9)) * 1e9),
                               llround(fmax(0, fmin(row->end_s, 1e9)) * 1e9)};
}

static void must_add(struct cover *cover, struct time_range range)
{
    if (!cover_add(cover, range))
        pool_exhausted();
}

static void add_time(struct run_period *period, struct time_range range, double power_w)
{
    double time_s = seconds(max_ns(0, range.end_ns - range.start_ns));
    period->time_s += time_s;
    period->energy_j += power_w * time_s;
}

static void add_outside(struct window_layout *layout, const struct cover *steps,
                        struct time_range rest, double power_w, bool has_last_step)
{
    for (struct time_range gap; steps->count > 0 && cover_next_gap(steps, &rest, &gap);) {
        bool is_late = has_last_step && gap.start_ns >= steps->ranges[steps->count - 1].end_ns;
        add_time(&layout->outside[gap.end_ns <= steps->ranges[0].start_ns ? FINDING_STARTUP
                                  : is_late                               ? FINDING_SHUTDOWN
                                                                          : FINDING_BETWEEN_STEPS],
                 gap, power_w);
    }
}

static int by_kind(const void *left, const void *right)
{
    const struct laid_window *a = left, *b = right;
    return a->kind != b->kind ? a->kind - b->kind
                              : order((double)a->range.start_ns, (double)b->range.start_ns);
}

static void lay_out(const struct record *record, const struct texts *ignored,
                    struct window_layout *layouts, struct pool *pool)
{
    struct laid_window *windows = NULL;
    size_t count = 0, rows = 0;
    struct cover steps = {0}, taken = {0};
    struct record_cursor *cursor = cursor_open(record, ROW_STEP | ROW_WINDOW);
    for (const struct record_row *row; rows < MOST_ROWS && (row = cursor_next(cursor));) {
        int kind = row->type == ROW_STEP ? NO_KIND : kind_unless_among(row->name, ignored);
        double power_w = row->total.energy_j / (row->end_s - row->start_s);
        if (row->type == ROW_STEP)
            must_add(&steps, range_of(row));
        else if (kind != NO_KIND && isfinite(power_w))
            *POOL_ADD(pool, windows, count) = (struct laid_window){kind, range_of(row), power_w};
        rows += row->type == ROW_STEP || kind != NO_KIND;
    }
    cursor_close(cursor);
    if (count > 0)
        qsort(windows, count, sizeof *windows, by_kind);
    int64_t reached_ns = 0; /* By the windows of this kind so far. */
    for (size_t i = 0; i < count; i++) {
        const struct laid_window *window = &windows[i];
        struct window_layout *layout = &layouts[window->kind];
        add_time(&layout->all, window->range, window->power_w);
        reached_ns = i > 0 && window[-1].kind == window->kind ? reached_ns : 0;
        struct time_range rest = {max_ns(window->range.start_ns, reached_ns), window->range.end_ns};
        reached_ns = max_ns(reached_ns, rest.end_ns);
        for (struct time_range gap; cover_next_gap(&taken, &rest, &gap);) {
            add_time(&layout->own, gap, window->power_w);
            add_outside(layout, &steps, gap, window->power_w, rows < MOST_ROWS);
        }
        /* No finding comes after the many windows of data, so they need not be remembered. */
        if (window->kind < FINDING_DATA)
            must_add(&taken, window->range);
    }
    cover_free(&steps);
    cover_free(&taken);
}

/* The share of `sum` that `part` is of `whole`. All the sum's error may lie in that part. */
static struct run_period scaled(struct run_period sum, struct run_period part,
                                struct run_period whole)
{
    if (!(whole.time_s > 0 && whole.energy_j > 0 && part.time_s > 0))
        return (struct run_period){0};
    double share = part.energy_j / whole.energy_j;
    return (struct run_period){sum.time_s * part.time_s / whole.time_s, share * sum.energy_j,
                               sum.error_j * fmin(1, share * fmax(1, sum.energy_j / sum.error_j))};
}

static void add(struct run_period *sum, struct run_period part, double sign)
{
    sum->time_s = fmax(0, sum->time_s + sign * part.time_s);
    sum->energy_j = fmax(0, sum->energy_j + sign * part.energy_j);
    sum->error_j += part.error_j;
}

static struct run_period period_of(const joules_result *total)
{
    return (struct run_period){total->duration_s, total->energy_j, total->error_j};
}

static void add_end(joules_result *sum, const joules_result *part)
{
    result_add(sum, part->energy_j, part->error_j);
    sum->duration_s = plus(sum->duration_s, part->duration_s);
    sum->complete &= part->complete;
}

/* A callback writes such a record for an evaluation before or after training. */
static bool is_lone_evaluation(const struct record *record)
{
    return record->step_rows == 0 && record->phase_count == 1 &&
           kind_of_name(record->phases[0].name) == FINDING_EVALUATION &&
           record->phases[0].total.duration_s > record->total.duration_s / 2;
}

/* Their part of `all`, the sum of every record's evaluations. */
static struct run_period lone_evaluations(const struct report *report, struct run_period all)
{
    struct run_period lone = {0}, whole = {0};
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        for (size_t j = 0; j < record->phase_count; j++) {
            if (kind_of_name(record->phases[j].name) != FINDING_EVALUATION)
                continue;
            add(&whole, period_of(&record->phases[j].total), 1);
            if (is_lone_evaluation(record))
                add(&lone, period_of(&record->phases[j].total), 1);
        }
    }
    return scaled(all, lone, whole);
}

/* Records tell the two ends apart only for their own devices, and only if they logged steps. */
void merge_ends(struct report *report)
{
    joules_result before = result_unknown(), after = before;
    report->steps.before = report->steps.after = before;
    double total_j = 0, total_s = 0;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        if (report->inputs[i].same_scope && is_lone_evaluation(record)) {
            total_j = plus(total_j, record->total.energy_j);
            total_s += record->total.duration_s;
            continue;
        }
        if (!report->inputs[i].same_scope || isnan(record->before_steps.duration_s) ||
            isnan(record->after_steps.duration_s) || isnan(record->total.energy_j))
            continue;
        /* A part that has no time was not measured, but is known to hold nothing. */
        for (int end = 0; end < 2; end++) {
            joules_result part = end ? record->after_steps : record->before_steps;
            if (part.duration_s == 0)
                part.energy_j = part.error_j = 0;
            add_end(end ? &after : &before, &part);
        }
        total_j += record->total.energy_j;
        total_s += record->total.duration_s;
    }
    if (!(fabs(total_j - report->total.energy_j) < 1e-3 * total_j))
        return;
    /* Ranks that ran side by side each went through the same time. */
    before.duration_s *= report->total.duration_s / total_s;
    after.duration_s *= report->total.duration_s / total_s;
    report->steps.before = before;
    report->steps.after = after;
}

static void find_outside(const struct report *report, struct run_period *periods)
{
    const struct report_steps *steps = &report->steps;
    if (!(steps->sums.count > 0 && steps->outside_energy_j > 0))
        return;
    struct run_period outside = {
        fmax(0, report->total.duration_s - steps->sums.count * steps->step_duration_s.mean),
        steps->outside_energy_j, steps->sums.total.error_j + report->total.error_j};
    if (isnan(steps->before.energy_j + steps->after.energy_j)) {
        periods[FINDING_OUTSIDE_STEPS] = outside;
        return;
    }
    for (int end = FINDING_STARTUP; end <= FINDING_SHUTDOWN; end++) {
        periods[end] = period_of(end == FINDING_STARTUP ? &steps->before : &steps->after);
        periods[end].energy_j = fmin(periods[end].energy_j, outside.energy_j);
        add(&outside, periods[end], -1);
    }
    periods[FINDING_BETWEEN_STEPS] = outside;
}

void find_periods(const struct report *report, struct run_period *periods)
{
    struct run_period sums[WINDOW_KINDS] = {0};
    memcpy(periods, sums, FINDING_IN_PERIODS * sizeof *sums);
    find_outside(report, periods);
    const struct record *fullest = report->records[0];
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->window_rows > fullest->window_rows &&
            !isnan(report->records[i]->total.energy_j))
            fullest = report->records[i];
    struct texts ignored = lone_loads(fullest, report->pool);
    bool any = false;
    for (size_t i = 0; i < report->phase_count; i++) {
        int kind = kind_unless_among(report->phases[i].name, &ignored);
        if (kind != NO_KIND && report->phases[i].total.energy_j > 0) {
            add(&sums[kind], period_of(&report->phases[i].total), 1);
            any = true;
        }
    }
    if (!any)
        return;
    struct window_layout layouts[WINDOW_KINDS] = {0};
    struct pool *pool = pool_child(report->pool);
    lay_out(fullest, &ignored, layouts, pool);
    pool_free(pool);

    bool has_ends = periods[FINDING_OUTSIDE_STEPS].energy_j == 0;
    /* The windows of the fullest record say nothing of where these lie. */
    struct run_period lone = lone_evaluations(report, sums[FINDING_EVALUATION]);
    add(&sums[FINDING_EVALUATION], lone, -1);
    sums[FINDING_EVALUATION].error_j -= lone.error_j;
    add(&periods[has_ends ? FINDING_BETWEEN_STEPS : FINDING_OUTSIDE_STEPS], lone, -1);
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        const struct window_layout *layout = &layouts[kind];
        if (kind < FINDING_STARTUP)
            periods[kind] = scaled(sums[kind], layout->own, layout->all);
        for (int from = FINDING_STARTUP; from <= FINDING_BETWEEN_STEPS; from++)
            add(&periods[has_ends ? from : FINDING_OUTSIDE_STEPS],
                scaled(sums[kind], layout->outside[from], layout->all), -1);
    }
    add(&periods[FINDING_EVALUATION], lone, 1);
}
