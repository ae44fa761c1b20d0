#include "analysis/state.h"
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
    if (next < blind->count && blind->stretches[next].start_ns < cell->sample.time_ns)
        return false;
    return curve_last(curve)->missing_ns == curve->points[0].missing_ns ||
           curve_at(curve, cell->start_ns).missing_ns == curve_at(curve, cell->end_ns).missing_ns;
}

bool excerpt_take(struct excerpt *excerpt, const struct analysis *analysis, struct stretch stretch,
                  const struct cover *blind)
{
    const struct shape *shape = &analysis->shape;
    const struct curve *curve = &shape->curve;
    size_t first = curve_find(curve, stretch.start_ns), last = curve_find(curve, stretch.end_ns);
    first -= first > 0;
    last -= last == curve->count;
    size_t count = last + 1 - first;
    size_t cell = cells_find(shape->cells, shape->cell_count, stretch.start_ns),
           after = cells_find(shape->cells, shape->cell_count, stretch.end_ns - 1);
    after += after < shape->cell_count;
    *excerpt = (struct excerpt){{malloc(count * sizeof *curve->points), count, count},
                                malloc((after - cell + 1) * sizeof *shape->cells)};
    if (!excerpt->curve.points || !excerpt->cells)
        return false;
    memcpy(excerpt->curve.points, curve->points + first, count * sizeof *curve->points);
    for (; cell < after; cell++)
        if (is_usable(&excerpt->curve, &shape->cells[cell], blind))
            excerpt->cells[excerpt->cell_count++] = shape->cells[cell];
    return true;
}

void excerpt_free(struct excerpt *excerpt)
{
    curve_free(&excerpt->curve);
    free(excerpt->cells);
    *excerpt = (struct excerpt){0};
}
