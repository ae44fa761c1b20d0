/* Finds and names what is missing from a total: ranks, nodes and the ends of records. */
#include "merge/merge.h"

#include "base/quantiles.h"
#include "base/stats.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_WORLD = 1 << 20, KILLED_NAMED = 5 };

static int ascending(const void *a, const void *b)
{
    return order(*(const int *)a, *(const int *)b);
}

static size_t sort_distinct(int *numbers, size_t count)
{
    size_t kept = 0;
    if (count > 0)
        qsort(numbers, count, sizeof *numbers, ascending);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || numbers[i] != numbers[kept - 1])
            numbers[kept++] = numbers[i];
    return kept;
}

/* Records of one launch agree on these, whatever their run ids and clocks say. */
static int by_launch(const struct record *a, const struct record *b)
{
    int sign = strcmp(a->job, b->job);
    sign = sign ? sign : order(a->world_size, b->world_size);
    return sign ? sign : order(a->node_count, b->node_count);
}

struct numbers {
    int *items;
    size_t count;
};

/*
 * A rank is missing if it has no record, or fewer than most: a requeued job has several of each.
 * Records that each stand for a node have no world size, and their nodes are counted instead.
 */
static void find_absent(struct pool *pool, struct report_input *const *launch, size_t count,
                        bool nodes, struct numbers *absent)
{
    const struct record *first = launch[0]->record;
    int size = nodes ? first->node_count : first->world_size;
    for (size_t i = 0; !nodes && first->world_size < 0 && count > 1 && i < count; i++)
        size = launch[i]->record->rank >= size ? launch[i]->record->rank + 1 : size;
    if (size <= 0 || size > LARGEST_WORLD)
        return;
    struct pool *scratch = pool_child(pool);
    double *records = POOL_NEW(scratch, double, size), *present = POOL_NEW(scratch, double, size);
    size_t present_count = 0;
    for (size_t i = 0; i < count; i++) {
        int number = nodes ? launch[i]->record->node_rank : launch[i]->record->rank;
        if (number >= 0 && number < size)
            records[number] += !launch[i]->record->takeover;
    }
    for (int i = 0; i < size; i++)
        if (records[i] > 0)
            present[present_count++] = records[i];
    double usual = floor(quantile_of(present, present_count, 0.5));
    for (int i = 0; usual > 0 && i < size; i++)
        if (records[i] < (nodes ? 1 : usual))
            *POOL_ADD(pool, absent->items, absent->count) = i;
    pool_free(scratch);
}

static void warn_absent(struct report *report, const char *what, struct numbers *absent)
{
    if (absent->count == 0)
        return;
    absent->count = sort_distinct(absent->items, absent->count);
    report->lacks_part = true;
    report_warn(report, "the record of %s%s %s is missing, so the total is incomplete", what,
                absent->count > 1 ? "s" : "",
                number_ranges(report->pool, absent->items, absent->count));
}

static void check_launches(struct report *report)
{
    size_t count = report->record_count;
    struct report_input **sorted = sort_inputs(report, by_launch);
    struct numbers ranks = {0}, nodes = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_launch(sorted[first]->record, sorted[end]->record) == 0)
            end++;
        bool by_node =
            sorted[first]->record->world_size < 0 && sorted[first]->record->node_count > 0;
        find_absent(report->pool, sorted + first, end - first, by_node, by_node ? &nodes : &ranks);
    }
    warn_absent(report, "rank", &ranks);
    warn_absent(report, "node", &nodes);
    report->missing_ranks = ranks.items;
    report->missing_rank_count = ranks.count;
}

static void check_ends(struct report *report)
{
    size_t unranked = 0;
    const char *example = NULL;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        if (!record->ended && record->rank >= 0) {
            *POOL_ADD(report->pool, report->killed_ranks, report->killed_rank_count) = record->rank;
            example = example ? example : record->path;
        } else if (!record->ended && unranked++ < KILLED_NAMED) {
            report_warn(report,
                        "run %s in %s was killed or is still going, so it counts up to its last "
                        "row (%.1f s) and the total is incomplete",
                        record->run_id, record->path, record->total.duration_s);
        }
    }
    if (unranked > KILLED_NAMED)
        report_warn(report, "%zu more records have no end", unranked - KILLED_NAMED);
    size_t count = sort_distinct(report->killed_ranks, report->killed_rank_count);
    report->killed_rank_count = count;
    if (count > 0)
        report_warn(report,
                    "%s %s (%s%s) %s killed or still going, and counted up to the last row, so the "
                    "total is incomplete",
                    count > 1 ? "ranks" : "rank",
                    number_ranges(report->pool, report->killed_ranks, count), example,
                    count > 1 ? " and others" : "", count > 1 ? "were" : "was");
}

static void check_nodes(struct report *report)
{
    unsigned *measured = pool_array(report->pool, report->node_count, sizeof *measured);
    for (size_t i = 0; i < report->device_count; i++)
        if (report->devices[i].piece_count > 0)
            measured[report->devices[i].node] |= scope_parse(report->devices[i].is.kind);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        struct report_node *node = &report->nodes[report->inputs[i].node];
        if (record->left_kinds & scope_parse(report->scope) & ~measured[report->inputs[i].node])
            report_warn(report,
                        "on %s, devices were left to a rank whose record is missing, so the total "
                        "is incomplete",
                        record->hostname);
        else if (!isnan(report->total.energy_j) && isnan(node->total.energy_j) &&
                 record->device_count == 0)
            report_warn(report, "nothing was measured on %s, so the total is incomplete",
                        record->hostname);
        else
            continue;
        node->total.complete = false;
        report->lacks_part = true;
    }
}

static void check_reach(struct report *report)
{
    int nodes = 0;
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->command_nodes > nodes)
            nodes = report->records[i]->command_nodes;
    if ((size_t)nodes <= report->node_count)
        return;
    report->lacks_part = true;
    report_warn(report,
                "the job had at least %d nodes and there are records of %zu, so the total is "
                "incomplete; put joules inside the launcher, as in 'srun joules run'",
                nodes, report->node_count);
}

void merge_ranks(struct report *report)
{
    check_ends(report);
    check_launches(report);
    check_nodes(report);
    check_reach(report);
    report->total.complete &= !report->lacks_part;
}
