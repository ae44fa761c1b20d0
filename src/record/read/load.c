/* Makes whole records of the parts that the index found. */
#include "record/read/index.h"
#include "record/read/smi_record.h"

#include <stdlib.h>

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
    return sign ? sign : strcmp(a->session, b->session);
}

static int by_start(const void *left, const void *right)
{
    const struct record *a = *(struct record *const *)left, *b = *(struct record *const *)right;
    const struct record_part *first = a->first_part, *second = b->first_part;
    int sign = by_identity(a, b);
    sign = sign ? sign : strcmp(first->first_stamp, second->first_stamp);
    sign = sign ? sign : order((double)second->bytes, (double)first->bytes);
    return sign ? sign : strcmp(a->path, b->path);
}

/* A rotated file begins with the same session_start, and a copy with the same row after it too. */
static void join_parts(struct records *records)
{
    size_t kept = 0;
    struct record_part *last_part = NULL;
    for (size_t i = 0; i < records->count; i++) {
        struct record *next = records->items[i], *last = kept ? records->items[kept - 1] : NULL;
        if (!last || by_identity(last, next) != 0) {
            records->items[kept++] = next;
            last_part = next->first_part;
        } else if (strcmp(next->first_part->first_stamp, last_part->first_stamp) != 0) {
            last_part->next = next->first_part;
            last_part = next->first_part;
            next->first_part = last->first_part;
            next->path = last->path;
            records->items[kept - 1] = last->ended ? last : next;
        }
    }
    records->count = kept;
}

static void add_up_parts(struct record *record)
{
    double duration_s = 0, measured_steps = 0, energy_j = 0;
    for (const struct record_part *part = record->first_part; part; part = part->next) {
        record->bytes += part->bytes;
        record->sample_rows += part->sample_rows;
        record->step_rows += part->step_rows;
        record->window_rows += part->window_rows;
        record->request_rows += part->request_rows;
        record->serving = part->has_serving ? &part->serving : record->serving;
        record->row_steps += part->steps;
        duration_s += part->step_duration_s;
        measured_steps += part->measured_steps;
        energy_j += part->step_energy_j;
    }
    record->mean_step_duration_s = duration_s / record->row_steps;
    if (record->sums_stated)
        return;
    record->steps.count = record->row_steps;
    record->steps.total.energy_j = measured_steps == 0 ? NAN : energy_j;
    record->steps.mean_j = energy_j / measured_steps;
}

/* Totals are made from devices, so a total with no device's figure needs one to stand for it. */
static void add_total_device(struct records *records, struct record *record)
{
    for (size_t i = 0; i < record->device_count; i++)
        if (!isnan(record->devices[i].total.energy_j))
            return;
    if (isnan(record->total.energy_j) && (record->device_count > 0 || !record->lacks_start))
        return;
    if (record->device_count != 1) {
        bool one_kind = *record->scope && !strchr(record->scope, ',');
        record->devices = POOL_NEW(&records->pool, struct record_device, record->device_count = 1);
        *record->devices =
            (struct record_device){.id = "total",
                                   .name = "devices that the record does not tell apart",
                                   .kind = one_kind ? record->scope : "total",
                                   .sensor = "",
                                   .source = "",
                                   .index = -1,
                                   .power_limit_w = NAN,
                                   .estimated_energy_j = NAN,
                                   .other_pid = -1};
    }
    record->devices->in_total = record->has_only_total = true;
    record->devices->total = record->total;
}

static void finish(struct records *records, struct record *record)
{
    add_up_parts(record);
    add_total_device(records, record);
    if (!record->ended)
        total_from_rows(record);
    if (record->lacks_start && record->total.duration_s > 0)
        texts_add(
            &records->warnings, &records->pool,
            pool_printf(&records->pool,
                        "%s: run %s has no session_start, so its host and command are unknown",
                        record->path, record->run_id));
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
        if (!record->lacks_start || record->total.duration_s > 0)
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

static bool find_records(struct records *records, struct text *why)
{
    if (!index_files(records, why))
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
    if (!files_find(records, paths, why) || !records_from_logs(records, true, why) ||
        !find_records(records, why))
        return false;
    /* A log that lies in a directory beside records may be of the same GPUs. */
    if (records->count == 0) {
        records->warnings.count = 0;
        if (!records_from_logs(records, false, why) || !find_records(records, why))
            return false;
    }
    if (wish.reanalyse && records->count > 0 &&
        !(records_reanalyse(records, why) && find_records(records, why)))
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
    files_close(records);
    pool_free(&records->pool);
    *records = (struct records){0};
}

const char *record_label(const struct record *record, const char *key)
{
    for (size_t i = 0; i + 1 < record->labels.count; i += 2)
        if (strcmp(record->labels.items[i], key) == 0)
            return record->labels.items[i + 1];
    return NULL;
}
