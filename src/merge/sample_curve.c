#include "merge/sample_curve.h"

/* A seek can land an eighth of the record short, so a shorter way is quicker to read. */
#define SEEK_SHARE 0.125

static void seek(struct sample_curve *curve, double elapsed_s)
{
    size_t count = curve->record->device_count;
    if (!curve->cursor) {
        curve->cursor = cursor_open(curve->record, ROW_SAMPLE);
        curve->before_j = POOL_NEW(curve->pool, double, count);
        curve->after_j = POOL_NEW(curve->pool, double, count);
    }
    cursor_seek(curve->cursor, elapsed_s);
    curve->before_s = curve->after_s = 0;
    memset(curve->after_j, 0, count * sizeof *curve->after_j);
}

bool sample_curve_advance(struct sample_curve *curve)
{
    const struct record *record = curve->record;
    double end_s = record->total.duration_s;
    if (curve->after_s >= end_s)
        return false;
    if (!curve->cursor)
        seek(curve, 0);
    const struct record_row *row;
    do
        row = cursor_next(curve->cursor);
    while (row && row->end_s <= curve->after_s);
    curve->after = row;
    curve->before_s = curve->after_s;
    curve->after_s = row ? fmin(row->end_s, end_s) : end_s;
    for (size_t i = 0; i < record->device_count; i++) {
        double total_j = record->devices[i].total.energy_j;
        double after_j = row && row->end_s < end_s ? row->devices[i].energy_j : total_j;
        curve->before_j[i] = curve->after_j[i];
        curve->after_j[i] = fmin(fmax(after_j, curve->before_j[i]), total_j);
    }
    return true;
}

double sample_curve_energy_j(struct sample_curve *curve, size_t device, double elapsed_s,
                             double *error_j)
{
    const joules_result *total = &curve->record->devices[device].total;
    double end_s = curve->record->total.duration_s;
    if (elapsed_s <= 0 || elapsed_s >= end_s)
        return elapsed_s <= 0 ? 0 : total->energy_j;
    if (elapsed_s < curve->before_s || elapsed_s > curve->after_s + SEEK_SHARE * end_s)
        seek(curve, elapsed_s);
    while (curve->after_s < elapsed_s)
        sample_curve_advance(curve);

    double length_s = curve->after_s - curve->before_s;
    double share = (elapsed_s - curve->before_s) / length_s;
    double energy_j = curve->after_j[device] - curve->before_j[device];
    double peak_w = curve->after ? curve->after->devices[device].peak_power_w : total->peak_power_w;
    double spare_j = peak_w * length_s - energy_j;
    /* One side of the cut can gain no more than the peak allows, nor more than the other has. */
    double early_j = fmin(spare_j * share, energy_j * (1 - share));
    double late_j = fmin(spare_j * (1 - share), energy_j * share);
    *error_j += fmax(fmax(early_j, late_j), 0);
    return curve->before_j[device] + energy_j * share;
}
