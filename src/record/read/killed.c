/* A killed record's total runs to its last sample, and then through the steps after that. */
#include "record/read/index.h"

static void take_sample(struct record *record, const struct record_row *row)
{
    record->total.duration_s = row->end_s;
    record->total.energy_j = fmax(record->total.energy_j, row->total.energy_j);
    for (size_t i = 0; i < record->device_count; i++) {
        joules_result *total = &record->devices[i].total;
        total->energy_j = fmax(total->energy_j, row->devices[i].energy_j);
        total->complete = row->devices[i].complete;
    }
}

static void add_share(double *sum_j, double energy_j, double share)
{
    if (!isnan(energy_j))
        *sum_j = fmax(*sum_j, 0) + energy_j * share;
}

/* Returns the time that it adds. */
static double take_step(struct record *record, const struct record_row *row)
{
    /* matcha's times are rounded, so its steps seem to overlap, and it has no samples. */
    double new_s = record->sample_rows ? row->end_s - fmax(row->start_s, record->total.duration_s)
                                       : row->total.duration_s;
    if (!(new_s > 0))
        return 0;
    double share = fmin(new_s / row->total.duration_s, 1);
    add_share(&record->total.energy_j, row->total.energy_j, share);
    for (size_t i = 0; i < record->device_count; i++)
        add_share(&record->devices[i].total.energy_j, row->devices[i].energy_j, share);
    record->total.duration_s = fmax(record->total.duration_s, row->end_s);
    return new_s;
}

static bool read_samples(struct record *record, double from_s)
{
    struct record_cursor *cursor = cursor_open(record, ROW_SAMPLE);
    cursor_seek(cursor, from_s);
    bool found = false;
    for (const struct record_row *row; (row = cursor_next(cursor)); found = true)
        if (row->end_s >= record->total.duration_s)
            take_sample(record, row);
    cursor_close(cursor);
    return found;
}

void total_from_rows(struct record *record)
{
    record->total.duration_s = 0;
    record->total.complete = false;
    if (record->sample_rows && !read_samples(record, INFINITY))
        read_samples(record, 0);

    double measured_s = record->total.duration_s;
    struct record_cursor *cursor = cursor_open(record, ROW_STEP);
    cursor_seek(cursor, measured_s);
    for (const struct record_row *row; record->step_rows && (row = cursor_next(cursor));)
        measured_s += take_step(record, row);
    cursor_close(cursor);

    /* A first sample alone would give 0 J for a run of unknown length, so it gives nothing. */
    double known = measured_s > 0 ? 1 : NAN;
    record->total.energy_j *= known;
    record->total.avg_power_w = record->total.energy_j / measured_s;
    for (size_t i = 0; i < record->device_count; i++) {
        joules_result *total = &record->devices[i].total;
        total->energy_j *= known;
        total->duration_s = record->total.duration_s;
        total->avg_power_w = total->complete ? total->energy_j / measured_s : NAN;
        if (!total->complete && record->devices[i].in_total)
            record->total.avg_power_w = NAN;
    }
}
