/*
 * Finds the step of each window. Rows come in the order in which they settled, and windows may be
 * given late, so a record's steps are first listed and sorted. Steps may overlap, on several
 * threads or devices. A window that fits in two of them has none, since a guess could be wrong.
 * Nor has a row that sums many windows.
 */
#include "merge/row_sum.h"

#include <stdlib.h>

/* Records round their times to the microsecond. */
#define SLACK_S 2e-6

struct step_span {
    double start_s, end_s;
    int64_t number;
    int device;
    const struct step_span *outlasting; /* The nearest before it that ends later; or NULL. */
};

struct step_spans {
    struct step_span *items; /* In order of start. */
    size_t count;
};

static int by_start(const void *a, const void *b)
{
    return order(((const struct step_span *)a)->start_s, ((const struct step_span *)b)->start_s);
}

static struct step_spans list_steps(const struct record *record, struct pool *pool)
{
    struct step_spans steps = {0};
    struct record_cursor *cursor = cursor_open(record, ROW_STEP);
    for (const struct record_row *row; (row = cursor_next(cursor));)
        *POOL_ADD(pool, steps.items, steps.count) =
            (struct step_span){row->start_s, row->end_s, row->step, row->device};
    cursor_close(cursor);
    if (steps.count > 0)
        qsort(steps.items, steps.count, sizeof *steps.items, by_start);
    for (size_t i = 1; i < steps.count; i++) {
        const struct step_span *earlier = &steps.items[i - 1];
        while (earlier && earlier->end_s <= steps.items[i].end_s)
            earlier = earlier->outlasting;
        steps.items[i].outlasting = earlier;
    }
    return steps;
}

static const int64_t *step_of(const struct step_spans *steps, const struct record_row *window)
{
    size_t begun = 0;
    for (size_t later = steps->count; begun < later;) {
        size_t middle = (begun + later) / 2;
        if (steps->items[middle].start_s <= window->start_s + SLACK_S)
            begun = middle + 1;
        else
            later = middle;
    }
    const int64_t *found = NULL;
    for (const struct step_span *step = begun ? &steps->items[begun - 1] : NULL; step;) {
        if (step->end_s < window->end_s - SLACK_S) {
            step = step->outlasting;
            continue;
        }
        if (step->device < 0 || window->device < 0 || step->device == window->device) {
            if (found && *found != step->number)
                return NULL;
            found = &step->number;
        }
        step = step > steps->items ? step - 1 : NULL;
    }
    return found;
}

void report_each_window(const struct report *report,
                        void (*visit)(void *context, const struct report_window *window),
                        void *context)
{
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        const struct record *record = input->record;
        if (record->window_rows == 0)
            continue;
        struct pool *pool = pool_child(report->pool);
        struct step_spans steps = list_steps(record, pool);
        double offset_s = record->start_unix_s - report->start_unix_s;
        struct record_cursor *cursor = cursor_open(record, ROW_WINDOW);
        for (const struct record_row *row; (row = cursor_next(cursor));)
            visit(context, &(struct report_window){record, row, offset_s + row->start_s,
                                                   row_in_total(report, input, row),
                                                   row->count > 1 ? NULL : step_of(&steps, row)});
        cursor_close(cursor);
        pool_free(pool);
    }
}
