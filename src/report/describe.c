/* What a report's records say between them. */
#include "report/print.h"

#include <string.h>

enum { MOST_MODELS = 8 };

const char *report_common(const struct report *report, size_t offset)
{
    const char *common = NULL;
    for (size_t i = 0; i < report->record_count; i++) {
        const char *own = *(const char *const *)((const char *)report->records[i] + offset);
        if (*own && common && strcmp(own, common) != 0)
            return NULL;
        common = *own ? own : common;
    }
    return common;
}

const char *report_gpus(struct pool *pool, const struct report *report)
{
    struct texts models = {0};
    for (size_t i = 0; i < report->device_count; i++)
        if (strcmp(report->devices[i].is.kind, "gpu") == 0 && !report->devices[i].is.inside)
            texts_add_once(&models, pool, report->devices[i].is.name);
    const char *text = "";
    for (size_t i = 0; i < models.count && i < MOST_MODELS; i++) {
        size_t count = 0;
        for (size_t j = 0; j < report->device_count; j++)
            count += strcmp(report->devices[j].is.name, models.items[i]) == 0 &&
                     !report->devices[j].is.inside;
        text = pool_printf(pool, "%s%s%zux %s", text, i ? ", " : "", count, models.items[i]);
    }
    return text;
}

int report_exit_code(const struct report *report)
{
    int code = -1;
    for (size_t i = 0; i < report->record_count && code <= 0; i++)
        code = report->records[i]->exit_code > code ? report->records[i]->exit_code : code;
    return code;
}
