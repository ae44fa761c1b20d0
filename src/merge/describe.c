/* What a report's records say between them. */
#include "merge/report.h"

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
        if (!report->records[i]->retried && report->records[i]->exit_code > code)
            code = report->records[i]->exit_code;
    return code;
}

bool report_is_tuned(const struct report *report)
{
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->limit_tuned)
            return true;
    return false;
}

bool report_phase_is_among_costliest(const struct report *report, size_t index, size_t count)
{
    double own_j = fmax(report->phases[index].total.energy_j, -1);
    size_t ahead = 0;
    for (size_t i = 0; i < report->phase_count && ahead < count; i++) {
        double other_j = fmax(report->phases[i].total.energy_j, -1);
        ahead += other_j > own_j || (other_j == own_j && i < index);
    }
    return ahead < count;
}

enum { PHASES_NAMED = 8 };

/* A newer writer may give a code that is not known here, and an older one gives none. */
static const char *with_cause(struct pool *pool, const char *finding, const char *code)
{
    const char *text = joules_cause_text(code);
    return pool_join(pool, finding, ": ", text ? text : code);
}

static const char *name_phases(const struct report *report, const char *cause, struct pool *pool)
{
    const char *names = "";
    size_t count = 0;
    for (const struct record_phase *phase = report->phases;
         phase < report->phases + report->phase_count; phase++)
        if (!phase->separable && strcmp(phase->cause, cause) == 0 && count++ < PHASES_NAMED)
            names = pool_join(pool, names, ", ", pool_printf(pool, "'%s'", phase->name));
    if (count > PHASES_NAMED)
        names = pool_printf(pool, "%s and %zu more", names, count - PHASES_NAMED);
    return pool_printf(
        pool, count > 1 ? "phases %s are not separable" : "phase %s is not separable", names);
}

void report_inseparable(const struct report *report, struct texts *sentences, struct pool *pool)
{
    const char *cause = report->steps.sums.cause;
    if (*cause)
        texts_add_once(
            sentences, pool,
            with_cause(pool, "the steps are not separable from the time around them", cause));
    struct texts causes = {0};
    for (size_t i = 0; i < report->phase_count; i++)
        if (!report->phases[i].separable)
            texts_add_once(&causes, pool, report->phases[i].cause);
    for (size_t i = 0; i < causes.count; i++)
        texts_add_once(
            sentences, pool,
            with_cause(pool, name_phases(report, causes.items[i], pool), causes.items[i]));
}
