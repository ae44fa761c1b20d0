/* A copy of some of a device's history, on which slow work can be done while sampling goes on. */
#ifndef JOULES_ANALYSIS_HISTORY_COPY_H
#define JOULES_ANALYSIS_HISTORY_COPY_H

#include "analysis/cover.h"
#include "analysis/curve.h"
#include "analysis/response.h"

/* A sample, and the time for which it stands on the curve. */
struct cell {
    struct sample sample;
    int64_t start_ns;
    int64_t own_ns; /* Until here, the sample before is the nearer one. */
    int64_t end_ns;
};

struct history_copy {
    struct curve curve;
    struct cell *cells; /* In order. Time that was not measured has none. */
    size_t cell_count;
};

/* Leaves out the cells that touch `blind`. False if out of memory; free it either way. */
bool history_copy_take(struct history_copy *history, const struct history_copy *whole,
                       struct time_range range, const struct cover *blind);
void history_copy_free(struct history_copy *history);

/* The index of the first cell that ends after the time, or `count`. */
size_t cells_find(const struct cell *cells, size_t count, int64_t time_ns);

/* A sample whose time a slow call has hidden says nothing of what was going on. */
static inline bool cell_is_dated(const struct cell *cell)
{
    const struct response *response = &cell->sample.response;
    return response->timing_s < fmax(response_delay_s(response) / 2, 2 * LAG_DEVIATION_S);
}

#endif
