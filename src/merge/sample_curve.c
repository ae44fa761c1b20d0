#include "merge/sample_curve.h"

#include "record/read/place.h"

#include <math.h>
#include <stdlib.h>

/* Further than this many samples, the marks are quicker than reading on. */
enum { NEAR_SAMPLES = 256 };

static void rewind_to(struct odometer *odometer, double elapsed_s)
{
    cursor_seek(odometer->cursor, elapsed_s);
    odometer->before_s = odometer->after_s = 0;
    odometer->after = NULL;
    for (size_t i = 0; i < odometer->record->device_count; i++)
        odometer->before_j[i] = odometer->after_j[i] = 0;
}

void odometer_open(struct odometer *odometer, const struct record *record)
{
    *odometer = (struct odometer){
        record,
        cursor_open(record, ROW_SAMPLE),
        .before_j = must_resize(NULL, record->device_count, sizeof(double)),
        .after_j = must_resize(NULL, record->device_count, sizeof(double)),
    };
    rewind_to(odometer, 0);
}

bool odometer_advance(struct odometer *odometer)
{
    const struct record *record = odometer->record;
    double end_s = record->total.duration_s;
    if (odometer->after_s >= end_s)
        return false;
    const struct record_row *row;
    do
        row = cursor_next(odometer->cursor);
    while (row && row->end_s <= odometer->after_s);
    odometer->after = row;
    odometer->before_s = odometer->after_s;
    odometer->after_s = row ? fmin(row->end_s, end_s) : end_s;
    for (size_t i = 0; i < record->device_count; i++) {
        double total_j = record->devices[i].total.energy_j;
        double after_j = row && row->end_s < end_s ? row->devices[i].energy_j : total_j;
        odometer->before_j[i] = odometer->after_j[i];
        odometer->after_j[i] = fmin(fmax(after_j, odometer->before_j[i]), total_j);
    }
    return true;
}

void odometer_move(struct odometer *odometer, double elapsed_s)
{
    const struct record *record = odometer->record;
    elapsed_s = fmax(elapsed_s, 0);
    double near_s = NEAR_SAMPLES * record->total.duration_s / (double)(record->sample_rows + 1);
    if (elapsed_s < odometer->before_s || elapsed_s > odometer->after_s + near_s)
        rewind_to(odometer, elapsed_s);
    if (elapsed_s > odometer->after_s && odometer->after_s < record->total.duration_s)
        cursor_skip(odometer->cursor, elapsed_s);
    while (odometer->after_s < elapsed_s && odometer_advance(odometer))
        continue;
}

static double share_before(const struct odometer *odometer, double elapsed_s)
{
    double share = (elapsed_s - odometer->before_s) / (odometer->after_s - odometer->before_s);
    return fmin(fmax(share, 0), 1);
}

double odometer_energy_j(const struct odometer *odometer, size_t device, double elapsed_s)
{
    double before_j = odometer->before_j[device];
    return before_j + (odometer->after_j[device] - before_j) * share_before(odometer, elapsed_s);
}

double odometer_error_j(const struct odometer *odometer, size_t device, double elapsed_s)
{
    double share = share_before(odometer, elapsed_s);
    double energy_j = odometer->after_j[device] - odometer->before_j[device];
    double peak_w = odometer->after ? odometer->after->devices[device].peak_power_w
                                    : odometer->record->devices[device].total.peak_power_w;
    double spare_j = peak_w * (odometer->after_s - odometer->before_s) - energy_j;
    /* One side can hold no more than the peak allows, nor more than the other side has. */
    double early_j = fmin(spare_j * share, energy_j * (1 - share));
    double late_j = fmin(spare_j * (1 - share), energy_j * share);
    return share > 0 && share < 1 ? fmax(fmax(early_j, late_j), 0) : 0;
}

void odometer_close(struct odometer *odometer)
{
    cursor_close(odometer->cursor);
    free(odometer->before_j);
    free(odometer->after_j);
    *odometer = (struct odometer){0};
}
