#include "analysis/history_copy.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

size_t cells_find(const struct cell *cells, size_t count, int64_t time_ns)
{
    return COUNT_UP_TO(cells, count, end_ns, time_ns);
}

static bool is_usable(const struct curve *curve, const struct cell *cell, const struct cover *blind)
{
    size_t next = cover_find(blind, cell->start_ns);
    if (next < blind->count && blind->ranges[next].start_ns < cell->sample.time_ns)
        return false;
    return curve_last(curve)->missing_ns == curve->points[0].missing_ns ||
           curve_at(curve, cell->start_ns).missing_ns == curve_at(curve, cell->end_ns).missing_ns;
}

bool history_copy_take(struct history_copy *history, const struct history_copy *whole,
                       struct time_range range, const struct cover *blind)
{
    const struct curve *curve = &whole->curve;
    size_t first = curve_find(curve, range.start_ns), last = curve_find(curve, range.end_ns);
    first -= first > 0;
    last -= last == curve->count;
    size_t count = last + 1 - first;
    size_t cell = cells_find(whole->cells, whole->cell_count, range.start_ns),
           after = cells_find(whole->cells, whole->cell_count, range.end_ns - 1);
    after += after < whole->cell_count;
    *history = (struct history_copy){{malloc(count * sizeof *curve->points), count, count},
                                     malloc((after - cell + 1) * sizeof *whole->cells)};
    if (!history->curve.points || !history->cells)
        return false;
    memcpy(history->curve.points, curve->points + first, count * sizeof *curve->points);
    for (; cell < after; cell++)
        if (is_usable(&history->curve, &whole->cells[cell], blind))
            history->cells[history->cell_count++] = whole->cells[cell];
    return true;
}

void history_copy_free(struct history_copy *history)
{
    curve_free(&history->curve);
    free(history->cells);
    *history = (struct history_copy){0};
}
