/*
 * Gives each moment of each device to one record. The best records go first and are taken whole,
 * and later ones fill what is left. So a record is cut only where it sticks out, and only there are
 * its samples read.
 */
#include "merge/merge.h"
#include "merge/sample_curve.h"

#include <stdlib.h>
#include <string.h>

/* Starts are written to the millisecond, so anything shorter is rounding. */
#define SLIVER_S 0.0015

static int by_merit(const void *left, const void *right)
{
    const struct share *first = *(struct share *const *)left,
                       *second = *(struct share *const *)right;
    const struct record *a = first->record, *b = second->record;
    int sign = order(b->total.complete, a->total.complete);
    sign = sign ? sign : order(b->total.duration_s, a->total.duration_s);
    return sign ? sign : (first > second) - (first < second);
}

/* A piece's times on the clock of another record. */
static double from_s(const struct piece *piece, const struct record *record)
{
    return piece->record->start_unix_s - record->start_unix_s + piece->from_s;
}

static double to_s(const struct piece *piece, const struct record *record)
{
    return piece->record->start_unix_s - record->start_unix_s + piece->to_s;
}

/* Adds the cut's error to *error_j. */
static double energy_at(struct odometer *odometer, const struct piece *piece, double elapsed_s,
                        double *error_j)
{
    if (elapsed_s <= 0)
        return 0;
    if (elapsed_s >= piece->record->total.duration_s)
        return piece->record->devices[piece->device].total.energy_j;
    if (!odometer->record)
        odometer_open(odometer, piece->record);
    odometer_move(odometer, elapsed_s);
    *error_j += odometer_error_j(odometer, piece->device, elapsed_s);
    return odometer_energy_j(odometer, piece->device, elapsed_s);
}

struct cutter {
    struct report *report;
    struct share *share;
    struct odometer starts, ends; /* One for each edge, so that neither goes back and forth. */
};

static void take(struct cutter *cutter, size_t place, struct piece piece)
{
    struct share *share = cutter->share;
    struct pool *pool = &cutter->report->pool;
    const joules_result *whole = &share->record->devices[piece.device].total;
    double cut_j = 0;
    piece.from_j = energy_at(&cutter->starts, &piece, piece.from_s, &cut_j);
    piece.to_j = fmax(piece.from_j, energy_at(&cutter->ends, &piece, piece.to_s, &cut_j));
    bool is_whole = piece.to_s - piece.from_s >= share->record->total.duration_s;
    if (is_whole)
        piece.to_j = whole->energy_j;
    double energy_j = piece.to_j - piece.from_j;
    double error_j = (!is_whole && whole->error_j > energy_j ? energy_j : whole->error_j) + cut_j;
    *POOL_ADD(pool, share->taken, share->taken_count) =
        (struct taken){share->devices[piece.device], piece, error_j};

    struct report_device *device = &cutter->report->devices[share->devices[piece.device]];
    joules_result *total = &device->is.total;
    *POOL_ADD(pool, device->pieces, device->piece_count) = piece;
    memmove(device->pieces + place + 1, device->pieces + place,
            (device->piece_count - 1 - place) * sizeof piece);
    device->pieces[place] = piece;
    result_add(total, energy_j, error_j);
    total->duration_s = plus(total->duration_s, piece.to_s - piece.from_s);
    total->complete &= whole->complete && share->record->ended;
    total->avg_power_w = device->piece_count == 1 && !isnan(whole->avg_power_w)
                             ? whole->avg_power_w
                             : mean_power_w(total);
    total->peak_power_w = fmax(total->peak_power_w, whole->peak_power_w);
}

static void take_gaps(struct cutter *cutter, size_t listed)
{
    const struct record *record = cutter->share->record;
    const struct report_device *device = &cutter->report->devices[cutter->share->devices[listed]];
    double end_s = record->total.duration_s, at_s = 0;
    size_t place = 0;
    for (size_t above = device->piece_count; place < above;) {
        size_t middle = (place + above) / 2;
        if (to_s(&device->pieces[middle], record) <= fmin(SLIVER_S, end_s / 2))
            place = middle + 1;
        else
            above = middle;
    }
    for (;; place++) {
        double next_s =
            place < device->piece_count ? from_s(&device->pieces[place], record) : INFINITY;
        bool last = next_s >= end_s - fmin(SLIVER_S, end_s / 2);
        double until_s = last ? end_s : next_s;
        if (until_s - at_s > SLIVER_S || (last && at_s == 0))
            take(cutter, place++, (struct piece){record, listed, at_s, until_s});
        if (last)
            return;
        at_s = to_s(&device->pieces[place], record);
    }
}

void merge_pieces(struct report *report)
{
    size_t count = report->record_count;
    struct share **sorted =
        (struct share **)pool_array(&report->pool, count, sizeof(struct share *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &report->shares[i];
    qsort((void *)sorted, count, sizeof(struct share *), by_merit);
    for (size_t i = 0; i < report->device_count; i++)
        report->devices[i].is.total = result_unknown();

    for (size_t i = 0; i < count; i++) {
        struct cutter cutter = {report, sorted[i]};
        for (size_t j = 0; j < sorted[i]->record->device_count; j++)
            if (!isnan(sorted[i]->record->devices[j].total.energy_j))
                take_gaps(&cutter, j);
        odometer_close(&cutter.starts);
        odometer_close(&cutter.ends);
    }
    for (size_t i = 0; i < report->device_count; i++) {
        struct report_device *device = &report->devices[i];
        device->is.total.complete &= device->piece_count > 0 || device->is.estimate;
    }
}

static void visit_intervals(const struct report *report, const struct share *share,
                            void (*visit)(void *, const struct report_interval *), void *context)
{
    double offset_s = share->record->start_unix_s - report->start_unix_s;
    struct odometer odometer;
    odometer_open(&odometer, share->record);
    while (odometer_advance(&odometer))
        for (const struct taken *taken = share->taken; taken < share->taken + share->taken_count;
             taken++) {
            size_t device = taken->piece.device;
            double from = fmax(odometer.before_s, taken->piece.from_s);
            double to = fmin(odometer.after_s, taken->piece.to_s);
            if (to > from)
                visit(context,
                      &(struct report_interval){
                          taken->device, offset_s + from, offset_s + to,
                          odometer_energy_j(&odometer, device, to) -
                              odometer_energy_j(&odometer, device, from),
                          odometer.after ? &odometer.after->devices[device] : NULL, share->record});
        }
    odometer_close(&odometer);
}

void report_each_interval(const struct report *report,
                          void (*visit)(void *context, const struct report_interval *interval),
                          void *context)
{
    for (size_t i = 0; i < report->record_count; i++)
        if (report->shares[i].taken_count > 0)
            visit_intervals(report, &report->shares[i], visit, context);
}

static void add_energy_until(const struct report *report, size_t record, const double *times_unix_s,
                             size_t count, double *energy_j)
{
    const struct share *share = &report->shares[record];
    struct odometer odometer = {0};
    for (size_t i = 0; i < count; i++) {
        double elapsed_s = times_unix_s[i] - share->record->start_unix_s, unused_j = 0;
        for (size_t j = 0; j < share->taken_count; j++) {
            const struct piece *piece = &share->taken[j].piece;
            if (report->devices[share->taken[j].device].is.in_total && elapsed_s > piece->from_s)
                energy_j[i] +=
                    elapsed_s >= piece->to_s
                        ? piece->to_j - piece->from_j
                        : piece_until_j(piece, energy_at(&odometer, piece, elapsed_s, &unused_j));
        }
    }
    odometer_close(&odometer);
}

void report_energy_until(const struct report *report, const double *times_unix_s, size_t count,
                         double *energy_j)
{
    for (size_t i = 0; i < count; i++)
        energy_j[i] = isnan(report->total.energy_j) ? NAN : 0;
    for (size_t i = 0; i < report->record_count; i++)
        add_energy_until(report, i, times_unix_s, count, energy_j);
}
