#include "compat/matcha_runs.h"

#include "render/message.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { UNKNOWN_MODEL_BYTES = 12, METRIC_LIMIT = 4096 };

static void add_model(struct text *out, const char *name)
{
    static const char *const models[] = {"H100", "H200", "GH200", "B100", "B200", "GB200",
                                         "A100", "A10",  "A30",   "A40",  "L4",   "L40",
                                         "L40S", "T4",   "V100",  "P100", NULL};
    for (const char *word = name; *(word += strspn(word, " -")); word += strcspn(word, " -")) {
        size_t length = strcspn(word, " -");
        for (const char *const *model = models; *model; model++)
            if (strlen(*model) == length && strncasecmp(word, *model, length) == 0) {
                text_add(out, *model);
                return;
            }
        if (strncasecmp(word, "RTX ", 4) == 0 && isdigit((unsigned char)word[4])) {
            text_printf(out, "RTX%.*s", (int)strspn(word + 4, "0123456789"), word + 4);
            return;
        }
    }
    int length = (int)strnlen(name, UNKNOWN_MODEL_BYTES);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    text_printf(out, "%.*s", length ? length : 1, length ? name : "?");
}

static bool is_gpu(const struct record_device *device)
{
    return strcmp(device->kind, "gpu") == 0 && !device->estimate && !device->inside;
}

static void describe(struct compared_run *run, const char *path)
{
    const struct record *record = run->record;
    size_t count = 0;
    const char *name = NULL;
    for (size_t i = 0; i < record->device_count; i++)
        if (is_gpu(&record->devices[i]) && count++ == 0)
            name = record->devices[i].name;
    text_printf(&run->gpus, name ? "%zux " : "unknown", count);
    if (name)
        add_model(&run->gpus, name);

    static const char *const keys[] = {"config", "name", "variant", NULL};
    for (const char *const *key = keys; *key && run->title.length == 0; key++)
        if (record_label(record, *key))
            text_add(&run->title, record_label(record, *key));
    const char *file = base_name(path), *dot = strrchr(file, '.');
    if (run->title.length == 0)
        text_add_bytes(&run->title, file,
                       dot && strcmp(dot, ".jsonl") == 0 ? (size_t)(dot - file) : strlen(file));
}

/* `energies_j` has room for every device. */
static double deviation_pct(const struct record *record, const struct record_row *step,
                            double *energies_j)
{
    size_t count = 0;
    for (size_t i = 0; i < record->device_count; i++)
        if (is_gpu(&record->devices[i]) && !isnan(step->devices[i].energy_j))
            energies_j[count++] = step->devices[i].energy_j;
    double median_j = quantile_of(energies_j, count, 0.5);
    if (count < 2 || median_j == 0)
        return NAN;
    return 100 * fmax(energies_j[count - 1] - median_j, median_j - energies_j[0]) / median_j;
}

static bool read_steps(struct compared_run *run, const char *path)
{
    struct pool *pool = &run->file.pool;
    run->metrics = POOL_NEW(pool, struct quantiles, METRIC_LIMIT);
    double *energies_j = POOL_NEW(pool, double, run->record->device_count);
    struct record_cursor *cursor = cursor_open(run->record, ROW_STEP);
    bool fits = true;
    for (const struct record_row *step; fits && (step = cursor_next(cursor));) {
        run->deviation_pct = fmax(run->deviation_pct, deviation_pct(run->record, step, energies_j));
        for (size_t i = 0; fits && i < step->metric_count; i++) {
            size_t number =
                name_number(&run->metric_names, pool, step->metrics[i].name, METRIC_LIMIT);
            if ((fits = number < METRIC_LIMIT))
                quantiles_add(&run->metrics[number], step->metrics[i].value);
        }
    }
    cursor_close(cursor);
    if (!fits)
        say("'%s' has more than %d different training metrics", path, METRIC_LIMIT);
    return fits;
}

static void take_quantities(struct compared_run *run)
{
    const joules_result *total = &run->record->total;
    run->quantities[DURATION] = total->duration_s;
    run->quantities[ENERGY] = total->energy_j;
    run->quantities[ENERGY_WH] = rint(total->energy_j / 3600 * 1e4) / 1e4; /* As it is recorded. */
    run->quantities[AVG_POWER] = total->avg_power_w;
    run->quantities[PEAK_POWER] = total->peak_power_w;
    run->quantities[STEPS] = run->record->total_steps;
    run->quantities[STEP_ENERGY] = run->record->energy_per_step_j;
}

bool run_load(struct compared_run *run, char *path)
{
    *run = (struct compared_run){.deviation_pct = NAN};
    struct text why = {0};
    bool readable =
        records_read(&run->file, (char *[]){path, NULL}, (struct records_wish){0}, &why);
    for (size_t i = 0; readable && i < run->file.count; i++)
        if (run->file.items[i]->ended)
            run->record = run->file.items[i];
    if (!readable)
        say("%s", text_string(&why));
    else if (!run->record)
        say("'%s' has no session_end, so its run has not finished; 'joules report' reads the part "
            "that is there",
            path);
    text_free(&why);
    if (!run->record || !read_steps(run, path))
        return false;

    for (size_t i = 0; i < run->file.warnings.count; i++)
        say("warning: %s", run->file.warnings.items[i]);
    if (run->file.count > 1)
        say("'%s' holds %zu records; the last that finished is used, of run %s", path,
            run->file.count, run->record->run_id);
    describe(run, path);
    take_quantities(run);
    return true;
}

void run_free(struct compared_run *run)
{
    for (size_t i = 0; i < run->metric_names.names.count; i++)
        quantiles_free(&run->metrics[i]);
    text_free(&run->title);
    text_free(&run->gpus);
    records_free(&run->file);
}

double run_median(struct compared_run *run, const char *metric)
{
    size_t count = run->metric_names.names.count;
    size_t number = name_number(&run->metric_names, NULL, metric, count);
    return number < count ? quantiles_at(&run->metrics[number], 0.5) : NAN;
}

const char *next_metric(const struct compared_run *runs, size_t count, const char *name)
{
    const char *next = NULL;
    for (const struct compared_run *run = runs; run < runs + count; run++)
        for (size_t i = 0; i < run->metric_names.names.count; i++) {
            const char *own = run->metric_names.names.items[i];
            if ((!name || strcmp(own, name) > 0) && (!next || strcmp(own, next) < 0))
                next = own;
        }
    return next;
}
