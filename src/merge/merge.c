/* What several stages of a report need. */
#include "merge/merge.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_WARNINGS = 40, RANGES_NAMED = 20 };

void report_warn(struct report *report, const char *format, ...)
{
    char warning[2048] = "further warnings are left out";
    va_list arguments;
    va_start(arguments, format);
    if (report->warnings.count < MOST_WARNINGS)
        vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    texts_add_once(&report->warnings, report->pool, warning);
}

const char *number_ranges(struct pool *pool, const int *numbers, size_t count)
{
    const char *text = "";
    for (size_t i = 0, ranges = 0; i < count; i++) {
        if (ranges++ == RANGES_NAMED)
            return pool_join(pool, text, ",", "...");
        int first = numbers[i];
        while (i + 1 < count && numbers[i + 1] - numbers[i] <= 1)
            i++;
        text = pool_join(pool, text, ",", pool_printf(pool, "%d", first));
        if (numbers[i] > first)
            text = pool_printf(pool, "%s-%d", text, numbers[i]);
    }
    return text;
}

/* qsort_r() takes its arguments in a different order on each system. */
static _Thread_local int (*compare_records)(const struct record *, const struct record *);

static int compare_inputs(const void *left, const void *right)
{
    const struct report_input *a = *(void *const *)left, *b = *(void *const *)right;
    int sign = compare_records(a->record, b->record);
    return sign ? sign : (a > b) - (a < b);
}

struct report_input **sort_inputs(const struct report *report,
                                  int (*compare)(const struct record *, const struct record *))
{
    struct report_input **sorted =
        POOL_NEW(report->pool, struct report_input *, report->record_count);
    for (size_t i = 0; i < report->record_count; i++)
        sorted[i] = &report->inputs[i];
    compare_records = compare;
    qsort((void *)sorted, report->record_count, sizeof(struct report_input *), compare_inputs);
    return sorted;
}
