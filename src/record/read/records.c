/* From the parts that the scan found to records, and from records to runs. */
#include "record/read/place.h"
#include "record/read/reanalysis.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RUN_IDS_NAMED = 10 };

/* 0 for the parts of one record. */
static int by_identity(const struct record *a, const struct record *b)
{
    int sign = order(a->start_unix_s, b->start_unix_s);
    sign = sign ? sign : order(a->rank, b->rank);
    sign = sign ? sign : strcmp(a->hostname, b->hostname);
    sign = sign ? sign : order(a->pid, b->pid);
    sign = sign ? sign : order(a->takeover, b->takeover);
    sign = sign ? sign : strcmp(a->run_id, b->run_id);
    sign = sign ? sign : order((double)a->device_count, (double)b->device_count);
    for (size_t i = 0; !sign && i < a->device_count; i++)
        sign = strcmp(a->devices[i].id, b->devices[i].id);
    return sign;
}

static int by_start(const void *left, const void *right)
{
    const struct record *a = *(struct record *const *)left, *b = *(struct record *const *)right;
    const struct part *first = a->place->parts[0], *second = b->place->parts[0];
    int sign = by_identity(a, b);
    sign = sign ? sign : strcmp(first->first_stamp, second->first_stamp);
    sign = sign ? sign : order((double)second->bytes, (double)first->bytes);
    return sign ? sign : strcmp(a->path, b->path);
}

/* A rotated file begins with the same session_start, and a copy with the same row after it too. */
static void join_parts(struct records *records)
{
    size_t kept = 0;
    for (size_t i = 0; i < records->count; i++) {
        struct record *next = records->items[i], *last = kept ? records->items[kept - 1] : NULL;
        if (!last || by_identity(last, next) != 0) {
            records->items[kept++] = next;
            continue;
        }
        struct record_place *place = last->place;
        struct part *part = next->place->parts[0];
        if (strcmp(part->first_stamp, place->parts[place->part_count - 1]->first_stamp) == 0)
            continue;
        *POOL_ADD(&records->pool, place->parts, place->part_count) = part;
        if (!last->ended) {
            next->place = place;
            next->path = last->path;
            records->items[kept - 1] = next;
        }
    }
    records->count = kept;
}

static void add_up_parts(struct record *record)
{
    struct part sum = {0};
    for (size_t i = 0; i < record->place->part_count; i++) {
        const struct part *part = record->place->parts[i];
        record->place->bytes += part->bytes;
        record->sample_rows += part->sample_rows;
        record->step_rows += part->step_rows;
        record->window_rows += part->window_rows;
        sum.steps += part->steps;
        sum.step_duration_s += part->step_duration_s;
        sum.measured_steps += part->measured_steps;
        sum.step_energy_j += part->step_energy_j;
    }
    record->mean_step_duration_s = sum.step_duration_s / sum.steps;
    record->row_steps = sum.steps;
    if (record->sums_stated)
        return;
    record->steps.count = sum.steps;
    record->steps.total.energy_j = sum.measured_steps == 0 ? NAN : sum.step_energy_j;
    record->steps.mean_j = sum.step_energy_j / sum.measured_steps;
}

/* Totals are made from devices, so a total with no device's figure needs one to stand for it. */
static void lump(struct records *records, struct record *record)
{
    for (size_t i = 0; i < record->device_count; i++)
        if (!isnan(record->devices[i].total.energy_j))
            return;
    if (isnan(record->total.energy_j) && (record->device_count > 0 || !record->place->headless))
        return;
    if (record->device_count != 1) {
        record->devices =
            pool_array(&records->pool, record->device_count = 1, sizeof *record->devices);
        *record->devices = device_unknown();
        record->devices->id = "total";
        record->devices->kind =
            *record->scope && !strchr(record->scope, ',') ? record->scope : "total";
        record->devices->name = "devices that the record does not tell apart";
    }
    record->devices->in_total = record->place->lumped = true;
    record->devices->total = record->total;
}

static void finish(struct records *records, struct record *record)
{
    add_up_parts(record);
    lump(records, record);
    if (!record->ended)
        record_salvage(record);
    if (record->place->headless && record->total.duration_s > 0)
        *POOL_ADD(&records->pool, records->warnings.items, records->warnings.count) = pool_printf(
            &records->pool, "%s: run %s has no session_start, so its host and command are unknown",
            record->path, record->run_id);
}

static bool choose(struct records *records, const char *run_id, struct text *why)
{
    struct texts others = {0};
    size_t kept = 0;
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->items[i];
        if (run_id && strcmp(record->run_id, run_id) != 0) {
            if (others.count < RUN_IDS_NAMED)
                texts_add_once(&others, &records->pool, record->run_id);
            continue;
        }
        finish(records, record);
        if (!record->place->headless || record->total.duration_s > 0)
            records->items[kept++] = record;
    }
    records->count = kept;
    if (kept == 0 && others.count > 0)
        text_printf(why, "there is no run '%s'; choose among", run_id);
    for (size_t i = 0; kept == 0 && i < others.count; i++)
        text_printf(why, "%s %s%s", i ? "," : "", others.items[i],
                    i + 1 == RUN_IDS_NAMED ? "..." : "");
    return kept > 0;
}

bool records_concurrent(const struct record *a, const struct record *b)
{
    double shared_s =
        fmin(record_end_unix_s(a), record_end_unix_s(b)) - fmax(a->start_unix_s, b->start_unix_s);
    return shared_s >= fmin(a->total.duration_s, b->total.duration_s) / 2;
}

/* A launcher need not give its ranks one run id, so what ran side by side is one run too. */
static bool ran_together(const struct record *first, const struct record *later)
{
    return records_concurrent(first, later) &&
           (first->path != later->path || first->rank != later->rank ||
            strcmp(first->hostname, later->hostname) != 0);
}

/* While runs are being found, `run` is the index of an earlier record of the same run, or its own.
 */
static size_t first_of_run(struct record **items, size_t index)
{
    while (items[index]->run != index)
        index = items[index]->run = items[items[index]->run]->run;
    return index;
}

static void unite(struct record **items, size_t a, size_t b)
{
    a = first_of_run(items, a);
    b = first_of_run(items, b);
    items[a > b ? a : b]->run = a > b ? b : a;
}

struct named {
    const char *name;
    size_t index;
};

static int by_name(const void *left, const void *right)
{
    const struct named *a = left, *b = right;
    int sign = strcmp(a->name, b->name);
    return sign ? sign : order((double)a->index, (double)b->index);
}

/* An older record has the count only at the end of its run id, as in 123.0-r1. */
static long requeues_of(const struct record *record)
{
    const char *mark = strrchr(record->run_id, '-');
    bool in_id = strncmp(record->run_id, record->job, strlen(record->job)) == 0 && mark &&
                 mark[1] == 'r' && !mark[2 + strspn(mark + 2, "0123456789")];
    return record->requeues > 0 ? record->requeues : in_id ? strtol(mark + 2, NULL, 10) : 0;
}

/* The attempts of one job, or of one launch, are one run. `job` is in order of start. */
static void join_attempts(struct record **items, const struct named *job, size_t count)
{
    long last = 0;
    for (size_t i = 0; *job->name && i < count; i++)
        if (requeues_of(items[job[i].index]) > last)
            last = requeues_of(items[job[i].index]);
    for (size_t i = 0; last > 0 && i < count; i++) {
        items[job[i].index]->retried = requeues_of(items[job[i].index]) < last;
        unite(items, job->index, job[i].index);
    }
    /* A launcher restarts all its ranks at once, so the attempt before is the run just before. */
    for (size_t i = 1, unjoined = 0; i < count; i++) {
        const struct record *before = items[job[i - 1].index], *record = items[job[i].index];
        if (record->restarts <= 0 || record->restarts <= before->restarts)
            continue;
        size_t run = first_of_run(items, job[i - 1].index);
        for (size_t j = i; j-- > unjoined && first_of_run(items, job[j].index) == run;)
            items[job[j].index]->retried = true;
        unite(items, run, job[i].index);
        unjoined = i;
    }
}

static void find_runs(struct records *records)
{
    struct record **items = records->items;
    struct named *named = pool_array(&records->pool, records->count, sizeof *named);
    for (size_t i = 0; i < records->count; i++)
        named[i] = (struct named){items[i]->run_id, items[i]->run = i};
    qsort(named, records->count, sizeof *named, by_name);
    for (size_t i = 0; i < records->count; i++) {
        if (i > 0 && strcmp(named[i - 1].name, named[i].name) == 0)
            unite(items, named[i - 1].index, named[i].index);
        for (size_t j = i + 1; j < records->count && j - i <= NEIGHBOURS &&
                               items[j]->start_unix_s <= record_end_unix_s(items[i]);
             j++)
            if (items[i]->run != items[j]->run && ran_together(items[i], items[j]))
                unite(items, i, j);
    }
    for (size_t i = 0; i < records->count; i++)
        named[i] = (struct named){items[i]->job, i};
    qsort(named, records->count, sizeof *named, by_name);
    for (size_t first = 0, end = 0; first < records->count; first = end) {
        while (end < records->count && strcmp(named[first].name, named[end].name) == 0)
            end++;
        join_attempts(items, named + first, end - first);
    }

    for (size_t i = 0; i < records->count; i++)
        items[i]->run = items[i]->run == i ? records->run_count++ : items[items[i]->run]->run;
    records->runs =
        (struct record **)pool_array(&records->pool, records->run_count, sizeof(struct record *));
    for (size_t i = records->count; i-- > 0;) {
        items[i]->next_in_run = records->runs[items[i]->run];
        records->runs[items[i]->run] = items[i];
    }
    for (size_t i = 0; i < records->count; i++) {
        struct source_file *source = items[i]->place->parts[0]->source;
        records->run_by_run |= source->last_run && source->last_run != items[i]->run + 1;
        records->file_count += !source->last_run;
        source->last_run = items[i]->run + 1;
    }
}

static bool scan(struct records *records, struct text *why)
{
    for (size_t i = 0; i < records->sources->count; i++)
        if (!source_scan(records->sources->items[i], why))
            return false;
    if (records->count > 0)
        qsort((void *)records->items, records->count, sizeof(struct record *), by_start);
    join_parts(records);
    return true;
}

bool records_read(struct records *records, char *const *paths, struct records_wish wish,
                  struct text *why)
{
    *records = (struct records){0};
    records->sources = pool_array(&records->pool, 1, sizeof *records->sources);
    if (!sources_find(records->sources, records, paths, why) || !scan(records, why))
        return false;
    if (wish.reanalyse && records->count > 0 &&
        !(records_reanalyse(records, why) && scan(records, why)))
        return false;
    if (choose(records, wish.run_id, why)) {
        find_runs(records);
        return true;
    }
    if (why->length == 0 && records->warnings.count > 0)
        text_printf(why, "found no record that can be used: %s", records->warnings.items[0]);
    if (why->length == 0)
        text_printf(why, "found no record in %s%s; 'joules run --output FILE' writes one", paths[0],
                    paths[1] ? " or the others" : "");
    return false;
}

void records_free(struct records *records)
{
    if (records->sources)
        sources_close(records->sources);
    pool_free(&records->pool);
    *records = (struct records){0};
}

struct sums sums_unknown(void)
{
    return (struct sums){0, result_unknown(), NAN, NAN, units_unknown(), ""};
}

bool device_is_countable(const struct record_device *device)
{
    return !device->inside && !device->estimate && strcmp(device->source, "none") != 0;
}

const char *record_label(const struct record *record, const char *key)
{
    for (size_t i = 0; i + 1 < record->labels.count; i += 2)
        if (strcmp(record->labels.items[i], key) == 0)
            return record->labels.items[i + 1];
    return NULL;
}
