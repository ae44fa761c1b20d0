/* Reads the sides, and finds the kinds of device that they all measured. */
#include "merge/diff.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_NOTES = 200, LEFT_OUT_NAMED = 10 };

#define ADD_NOTE(diff, ...)                                                                        \
    texts_add_once(&(diff)->notes, &(diff)->pool, pool_printf(&(diff)->pool, __VA_ARGS__))

/* Each of many runs may have notes of its own. */
static void add_run_note(struct diff *diff, const struct side *side, const char *note)
{
    if (diff->notes.count < MOST_NOTES)
        ADD_NOTE(diff, "%s: %s", side->name, note);
    else
        ADD_NOTE(diff, "further notes on single runs are left out");
}

/* A file holds repeats, but the runs in a directory are the stages of one job, and add up. */
static bool holds_repeats(const struct side *side)
{
    struct stat status;
    return side->records.run_by_run && !(stat(side->name, &status) == 0 && S_ISDIR(status.st_mode));
}

static int failure_of(const struct report *run)
{
    int code = report_exit_code(run);
    return code > 0 ? code : 0;
}

static bool is_sound(const struct report *run)
{
    return run->total.complete && !failure_of(run);
}

static void build_runs(struct diff *diff, struct side *side, struct report_options options)
{
    for (size_t i = 0; i < side->run_count; i++)
        report_free(&side->runs[i]);
    size_t count = holds_repeats(side) ? side->records.run_count : 1, kept = 0;
    if (!side->runs)
        side->runs = pool_array(&diff->pool, count, sizeof *side->runs);
    bool any_sound = false;
    for (size_t i = 0; i < count; i++) {
        report_build(&side->runs[i], &side->records, count > 1 ? i : REPORT_ALL_RUNS, options);
        any_sound |= is_sound(&side->runs[i]);
    }
    /* A repeat that failed or was cut short would only pull the mean down. */
    side->complete = true;
    for (size_t i = 0; i < count; i++) {
        if (is_sound(&side->runs[i]) || !any_sound) {
            side->complete &= side->runs[i].total.complete;
            side->failure = side->failure ? side->failure : failure_of(&side->runs[i]);
            side->runs[kept++] = side->runs[i];
            continue;
        }
        if (i - kept < LEFT_OUT_NAMED)
            ADD_NOTE(diff, "run %s of %s %s, and is left out", side->runs[i].records[0]->run_id,
                     side->name, side->runs[i].total.complete ? "failed" : "is incomplete");
        report_free(&side->runs[i]);
    }
    if (count - kept > LEFT_OUT_NAMED)
        ADD_NOTE(diff, "%zu more runs of %s are left out", count - kept - LEFT_OUT_NAMED,
                 side->name);
    side->run_count = kept;
}

static unsigned kinds_measured(const struct report *run)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < run->kind_count; i++)
        kinds |= scope_parse(run->kinds[i].name);
    return kinds;
}

static bool choose_scope(struct diff *diff, const char *asked, struct text *why)
{
    unsigned common = ~0U, any = 0, in_totals = ~0U;
    const char *measured = "";
    for (const struct side *side = diff->sides; side < diff->sides + diff->side_count; side++) {
        unsigned own = ~0U;
        for (const struct report *run = side->runs; run < side->runs + side->run_count; run++) {
            own &= kinds_measured(run);
            any |= kinds_measured(run);
            in_totals &= scope_parse(run->scope);
        }
        common &= own;
        measured = pool_join(&diff->pool, measured, "; ",
                             pool_printf(&diff->pool, "%s measured %s", side->name,
                                         own ? scope_string(&diff->pool, own) : "nothing"));
    }
    unsigned kinds = asked ? (strcasecmp(asked, "all") == 0 ? common : scope_parse(asked) & common)
                     : in_totals & common ? in_totals & common
                                          : scope_default(common);
    kinds = scope_without_overlap(kinds);
    diff->scope = scope_string(&diff->pool, kinds);
    if (!kinds)
        text_printf(why, "there is no %s that all the runs measured: %s",
                    asked ? "kind of device in the scope" : "kind of device", measured);
    else if (any != common)
        ADD_NOTE(diff, "only what all the runs measured is compared: %s", measured);
    return kinds != 0;
}

static void describe(struct diff *diff, struct side *side)
{
    struct pool *pool = &diff->pool;
    struct texts gpus = {0}, limits = {0};
    bool throttled = false, shared = false;
    for (const struct report *run = side->runs; run < side->runs + side->run_count; run++) {
        if (gpus.count < MOST_NOTES)
            texts_add_once(&gpus, pool, report_gpus(pool, run));
        for (size_t i = 0; i < run->device_count; i++) {
            const struct record_device *device = &run->devices[i].is;
            if (device->in_total && !isnan(device->power_limit_w) && limits.count < MOST_NOTES)
                texts_add_once(&limits, pool, pool_printf(pool, "%g W", device->power_limit_w));
            throttled |= device->in_total && device->throttle_reasons;
            shared |= device->in_total && device->other_pid > 0;
        }
        for (size_t i = 0; i < run->warnings.count; i++)
            add_run_note(diff, side, run->warnings.items[i]);
        if (!run->serving.total.complete)
            add_run_note(diff, side, "some requests are incomplete, and are left out");
        struct texts sentences = {0};
        report_inseparable(run, &sentences, pool);
        for (size_t i = 0; i < sentences.count; i++)
            add_run_note(diff, side, sentences.items[i]);
    }
    side->gpus = side->power_limits = "";
    for (size_t i = 0; i < gpus.count; i++)
        side->gpus = pool_join(pool, side->gpus, " or ", gpus.items[i]);
    for (size_t i = 0; i < limits.count; i++)
        side->power_limits = pool_join(pool, side->power_limits, ", ", limits.items[i]);

    const struct side *first = diff->sides;
    if (*first->gpus && *side->gpus && strcmp(first->gpus, side->gpus) != 0)
        ADD_NOTE(diff, "the GPUs differ: %s in %s, but %s in %s", first->gpus, first->name,
                 side->gpus, side->name);
    if (*first->power_limits && *side->power_limits &&
        strcmp(first->power_limits, side->power_limits) != 0)
        ADD_NOTE(diff, "the power limits differ: %s in %s, but %s in %s", first->power_limits,
                 first->name, side->power_limits, side->name);
    if (throttled)
        ADD_NOTE(diff, "a GPU was throttled in %s", side->name);
    if (shared)
        ADD_NOTE(diff, "a GPU was shared with another job in %s", side->name);
    if (!side->complete)
        ADD_NOTE(diff, "%s is incomplete, so its totals are too low", side->name);
    if (side->failure)
        ADD_NOTE(diff, "the command in %s failed with status %d", side->name, side->failure);
    if (side->run_count == 1 && side->runs->record_count > 1)
        ADD_NOTE(diff, "%s holds %zu records of one job, which are merged", side->name,
                 side->runs->record_count);
    if (side->run_count > 1)
        ADD_NOTE(diff, "%s holds %zu runs, so its figures are their means", side->name,
                 side->run_count);
}

bool diff_read(struct diff *diff, char *const *paths, struct report_options options,
               struct text *why)
{
    *diff = (struct diff){0};
    while (paths[diff->side_count])
        diff->side_count++;
    diff->sides = pool_array(&diff->pool, diff->side_count, sizeof *diff->sides);
    for (size_t i = 0; i < diff->side_count; i++) {
        struct side *side = &diff->sides[i];
        side->name = paths[i];
        if (!records_read(&side->records, (char *[]){paths[i], NULL}, (struct records_wish){0},
                          why))
            return false;
        build_runs(diff, side, (struct report_options){options.scope, REPORT_TOTALS});
    }
    if (!choose_scope(diff, options.scope, why))
        return false;
    options.scope = diff->scope;
    for (size_t i = 0; i < diff->side_count; i++) {
        build_runs(diff, &diff->sides[i], options);
        describe(diff, &diff->sides[i]);
    }
    diff_compare(diff);
    return true;
}

void diff_free(struct diff *diff)
{
    for (size_t i = 0; i < diff->side_count; i++)
        records_free(&diff->sides[i].records);
    pool_free(&diff->pool);
}
