/*
 * Groups records into runs. Records are of one run if they share a run id, if they ran side by
 * side, or if they are attempts at one job. The groups are kept as a union-find forest.
 */
#include "record/read/index.h"

#include <stdlib.h>

/* A launcher need not give its ranks one run id, so what ran side by side is one run too. */
static bool ran_together(const struct record *first, const struct record *later)
{
    return records_concurrent(first, later) &&
           (first->path != later->path || first->rank != later->rank ||
            strcmp(first->hostname, later->hostname) != 0);
}

/* Until runs are numbered, `run` is the index of an earlier record of the run, or its own. */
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

struct named_record {
    const char *name;
    size_t index;
};

static int by_name(const void *left, const void *right)
{
    const struct named_record *a = left, *b = right;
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
static void join_attempts(struct record **items, const struct named_record *job, size_t count)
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

void find_runs(struct records *records)
{
    struct record **items = records->items;
    struct named_record *named = pool_array(&records->pool, records->count, sizeof *named);
    for (size_t i = 0; i < records->count; i++)
        named[i] = (struct named_record){items[i]->run_id, items[i]->run = i};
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
        named[i] = (struct named_record){items[i]->job, i};
    qsort(named, records->count, sizeof *named, by_name);
    for (size_t first = 0, end = 0; first < records->count; first = end) {
        while (end < records->count && strcmp(named[first].name, named[end].name) == 0)
            end++;
        join_attempts(items, named + first, end - first);
    }

    for (size_t i = 0; i < records->count; i++)
        items[i]->run = items[i]->run == i ? records->run_count++ : items[items[i]->run]->run;
    records->runs = POOL_NEW(&records->pool, struct record *, records->run_count);
    for (size_t i = records->count; i-- > 0;) {
        items[i]->next_in_run = records->runs[items[i]->run];
        records->runs[items[i]->run] = items[i];
    }
    for (size_t i = 0; i < records->count; i++) {
        struct record_file *file = items[i]->first_part->file;
        records->run_by_run |= file->last_run && file->last_run != items[i]->run + 1;
        file->last_run = items[i]->run + 1;
    }
}
