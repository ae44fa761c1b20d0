/*
 * Gives each moment of each device to one record. The best records go first and are taken whole,
 * and later ones fill what is left. So a record is cut only where it sticks out, and only there are
 * its samples read.
 */
#include "analysis/cover.h"
#include "base/duration.h"
#include "merge/merge.h"
#include "merge/sample_curve.h"

/* Starts are written to the millisecond, so anything shorter is rounding. */
#define SLIVER_S 0.0015
/* A record's end must fit in 64 bits of nanoseconds. */
#define LONGEST_S 2e8

static int by_merit(const struct record *a, const struct record *b)
{
    int sign = order(b->total.complete, a->total.complete);
    return sign ? sign : order(b->total.duration_s, a->total.duration_s);
}

static void take(struct report *report, struct report_input *input, struct sample_curve curves[2],
                 struct piece piece)
{
    const joules_result *whole = &input->record->devices[piece.listed].total;
    double cut_j = 0;
    piece.from_j = sample_curve_energy_j(&curves[0], piece.listed, piece.from_s, &cut_j);
    piece.to_j = sample_curve_energy_j(&curves[1], piece.listed, piece.to_s, &cut_j);
    bool is_whole = piece.to_s - piece.from_s >= input->record->total.duration_s;
    piece.to_j = is_whole ? whole->energy_j : fmax(piece.from_j, piece.to_j);
    double energy_j = piece.to_j - piece.from_j;
    piece.error_j = (!is_whole && whole->error_j > energy_j ? energy_j : whole->error_j) + cut_j;
    *POOL_ADD(report->pool, input->pieces, input->piece_count) = piece;

    struct report_device *device = &report->devices[piece.device];
    joules_result *total = &device->is.total;
    result_add(total, energy_j, piece.error_j);
    total->duration_s = plus(total->duration_s, piece.to_s - piece.from_s);
    total->complete &= whole->complete && input->record->ended;
    total->avg_power_w = device->piece_count++ == 0 && !isnan(whole->avg_power_w)
                             ? whole->avg_power_w
                             : mean_power_w(total);
    total->peak_power_w = fmax(total->peak_power_w, whole->peak_power_w);
}

/* `covers` has the time that is taken already, for each of the report's devices. */
static void take_gaps(struct report *report, struct report_input *input, struct cover *covers)
{
    const struct record *record = input->record;
    double end_s = record->total.duration_s, edge_s = fmin(SLIVER_S, end_s / 2);
    int64_t start_ns = wall_ns_of(record->start_unix_s);
    struct time_range all = {start_ns, start_ns + max_ns(1, llround(fmin(end_s, LONGEST_S) * 1e9))};
    /* Starts and ends each have a curve, so that neither goes back and forth between devices. */
    struct sample_curve curves[] = {{record, report->pool}, {record, report->pool}};
    for (size_t i = 0; i < record->device_count; i++) {
        struct cover *cover = &covers[input->devices[i]];
        if (isnan(record->devices[i].total.energy_j))
            continue;
        for (struct time_range rest = all, gap; cover_next_gap(cover, &rest, &gap);) {
            struct piece piece = {input->devices[i], i, seconds(gap.start_ns - start_ns),
                                  seconds(gap.end_ns - start_ns)};
            piece.from_s = piece.from_s <= edge_s ? 0 : piece.from_s;
            piece.to_s = seconds(all.end_ns - gap.end_ns) <= edge_s ? end_s : piece.to_s;
            if (piece.to_s - piece.from_s >= fmin(SLIVER_S, end_s))
                take(report, input, curves, piece);
        }
        if (!cover_add(cover, all))
            pool_exhausted();
    }
    cursor_close(curves[0].cursor);
    cursor_close(curves[1].cursor);
}

void merge_pieces(struct report *report)
{
    struct report_input **sorted = sort_inputs(report, by_merit);
    struct cover *covers = POOL_NEW(report->pool, struct cover, report->device_count);
    for (size_t i = 0; i < report->record_count; i++)
        take_gaps(report, sorted[i], covers);
    for (size_t i = 0; i < report->device_count; i++) {
        struct report_device *device = &report->devices[i];
        device->is.total.complete &= device->piece_count > 0 || device->is.estimate;
        cover_free(&covers[i]);
    }
}

void report_each_interval(const struct report *report,
                          void (*visit)(void *context, const struct report_interval *interval),
                          void *context)
{
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        double offset_s = input->record->start_unix_s - report->start_unix_s, error_j = 0;
        struct sample_curve curve = {input->record, report->pool};
        while (input->piece_count > 0 && sample_curve_advance(&curve))
            for (size_t j = 0; j < input->piece_count; j++) {
                const struct piece *piece = &input->pieces[j];
                double from_s = fmax(curve.before_s, piece->from_s);
                double to_s = fmin(curve.after_s, piece->to_s);
                if (to_s <= from_s)
                    continue;
                double energy_j = sample_curve_energy_j(&curve, piece->listed, to_s, &error_j) -
                                  sample_curve_energy_j(&curve, piece->listed, from_s, &error_j);
                visit(context, &(struct report_interval){
                                   piece->device, offset_s + from_s, offset_s + to_s, energy_j,
                                   curve.after ? &curve.after->devices[piece->listed] : NULL,
                                   input->record});
            }
        cursor_close(curve.cursor);
    }
}

struct reading_visitor {
    const struct report_input *input;
    double offset_s, from_s, to_s;
    void (*visit)(void *context, const struct report_interval *interval);
    void *context;
};

static void cut_reading(void *context, const struct record_reading *reading)
{
    const struct reading_visitor *visitor = context;
    const struct report_input *input = visitor->input;
    double offset_s = visitor->offset_s;
    for (size_t i = 0; i < input->piece_count; i++) {
        const struct piece *piece = &input->pieces[i];
        double from_s = fmax(offset_s + fmax(reading->from_s, piece->from_s), visitor->from_s);
        double to_s = fmin(offset_s + fmin(reading->to_s, piece->to_s), visitor->to_s);
        double share = (to_s - from_s) / (reading->to_s - reading->from_s);
        if (piece->listed == reading->device && to_s > from_s)
            visitor->visit(visitor->context, &(struct report_interval){piece->device, from_s, to_s,
                                                                       share * reading->energy_j,
                                                                       NULL, input->record});
    }
}

void report_each_reading(const struct report *report, double from_s, double to_s,
                         void (*visit)(void *context, const struct report_interval *interval),
                         void *context)
{
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        double offset_s = input->record->start_unix_s - report->start_unix_s;
        if (input->piece_count > 0 && offset_s < to_s)
            record_each_reading(
                input->record, to_s - offset_s, cut_reading,
                &(struct reading_visitor){input, offset_s, from_s, to_s, visit, context});
    }
}

void report_energy_until(const struct report *report, const double *times_unix_s, size_t count,
                         double *energy_j)
{
    for (size_t i = 0; i < count; i++)
        energy_j[i] = isnan(report->total.energy_j) ? NAN : 0;
    for (size_t n = 0; n < report->record_count; n++) {
        const struct report_input *input = &report->inputs[n];
        struct sample_curve curve = {input->record, report->pool};
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < input->piece_count; j++) {
                const struct piece *piece = &input->pieces[j];
                double elapsed_s = times_unix_s[i] - input->record->start_unix_s, error_j = 0;
                if (is_in_total(report, input, piece->listed))
                    energy_j[i] += piece_until_j(
                        piece, sample_curve_energy_j(&curve, piece->listed, elapsed_s, &error_j));
            }
        cursor_close(curve.cursor);
    }
}
