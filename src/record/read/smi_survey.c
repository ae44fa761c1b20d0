/*
 * A log with no column that names the GPU may still be of several. nvidia-smi asks each GPU in turn
 * and then sleeps, so their rows come in rounds with a longer pause before each. One GPU's rows
 * come evenly. A log that shows neither is refused, since a wrong count multiplies the energy.
 */
#include "record/read/smi_survey.h"

#include "base/duration.h"
#include "base/quantiles.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST_ROUND = 16, PAUSES_KEPT = 1 << 16 };
/* After a lost row no round is clear again, and each GPU would be given another's rows. */
enum { MOST_UNCLEAR_AT_END = 5 };
/* A slow call now and then makes a pause within a round the longest. */
#define CLEAR_SHARE 0.9
#define CLEARLY_LONGER 1.5
/* How long nvidia-smi usually takes from one GPU to the next, at most; and on a slow machine. */
#define QUICK_CALL_S 0.015
#define SLOW_CALL_S 0.5
/* Even rows closer than this may be of several GPUs, with slow calls and hardly any sleep. */
#define DOUBTFUL_POLL_S 0.09
#define LONGEST_POLL_S 3600.0

/* ---- GPUs that have no names ---- */

/* How well the rows fit rounds of one length. */
struct round_fit {
    double within_s; /* The longest pause in the latest round. */
    double rounds, clear_rounds;
    uint64_t since_clear; /* In rounds. */
};

static void fit_round(struct round_fit *fit, size_t length, uint64_t number, double pause_s)
{
    /* The first round has no pause before it, so each is judged by the pause that ends it. */
    if (number % length != 0) {
        fit->within_s = fmax(fit->within_s, pause_s);
        return;
    }
    fit->rounds++;
    bool is_clear = pause_s > CLEARLY_LONGER * fit->within_s && fit->within_s < 4 * SLOW_CALL_S;
    fit->clear_rounds += is_clear;
    fit->since_clear = is_clear ? 0 : fit->since_clear + 1;
    fit->within_s = 0;
}

/* Polls that outrun the sensor repeat its value, which two GPUs hardly ever share. */
static bool is_one_gpu(struct quantiles *pauses, double repeated_share)
{
    double usual_s = quantiles_at(pauses, 0.5);
    if (usual_s < QUICK_CALL_S)
        return repeated_share >= 0.5;
    double short_s = quantiles_at(pauses, 1 - CLEAR_SHARE);
    if (usual_s >= SLOW_CALL_S)
        return short_s > usual_s / 4;
    return quantiles_at(pauses, CLEAR_SHARE) <= CLEARLY_LONGER * short_s &&
           quantiles_at(pauses, 0.95) < 2 * usual_s;
}

/* How many GPUs take turns; 0 if the log does not show it. */
static size_t count_gpus(struct smi_rows *rows)
{
    struct round_fit fits[LONGEST_ROUND + 1] = {0};
    struct quantiles pauses = {PAUSES_KEPT};
    int64_t last_ns = 0;
    double last_w = NAN, repeats = 0;
    uint64_t number = 0;
    for (; smi_rows_next(rows); number++) {
        double pause_s = seconds(rows->local_ns - last_ns), power_w = NAN;
        for (enum smi_column column = 0; (int)column < SMI_POWERS && isnan(power_w); column++)
            power_w = smi_number(rows, column);
        repeats += power_w == last_w;
        last_w = power_w;
        last_ns = rows->local_ns;
        for (size_t length = 2; number > 0 && length <= LONGEST_ROUND; length++)
            fit_round(&fits[length], length, number, pause_s);
        quantiles_add(&pauses, number > 0 ? pause_s : NAN);
    }
    size_t count = 0;
    for (size_t length = 2; length <= LONGEST_ROUND; length++)
        if (fits[length].rounds >= 2 &&
            fits[length].clear_rounds >= CLEAR_SHARE * fits[length].rounds)
            count = length;
    if (count == 0 && (number < 2 || is_one_gpu(&pauses, repeats / (double)(number - 1))))
        count = 1;
    else if (fits[count].since_clear > MOST_UNCLEAR_AT_END)
        count = 0;
    quantiles_free(&pauses);
    return count;
}

/* ---- Every log ---- */

size_t smi_gpu_of(const struct smi_survey *survey, const struct smi_rows *rows, uint64_t number)
{
    if (survey->key == SMI_COLUMNS)
        return number % survey->round_rows;
    for (size_t i = 0; i < survey->gpu_count; i++) {
        size_t gpu = (number + i) % survey->gpu_count;
        if (strcmp(survey->gpus[gpu].key, rows->cells[survey->key]) == 0)
            return gpu;
    }
    return survey->gpu_count;
}

static enum smi_column find_key(struct smi_rows *rows)
{
    bool has_row = smi_rows_next(rows);
    for (enum smi_column column = SMI_UUID; has_row && column <= SMI_SERIAL; column++)
        if (*rows->cells[column])
            return column;
    return SMI_COLUMNS;
}

static void add_gpu(struct smi_survey *survey, const struct smi_rows *rows, struct pool *pool)
{
    double index = smi_number(rows, SMI_INDEX);
    survey->gpus[survey->gpu_count] = (struct smi_gpu){
        survey->key == SMI_COLUMNS ? "" : pool_string(pool, rows->cells[survey->key]), "",
        isnan(index) ? (int)survey->gpu_count : (int)index, .power = SMI_COLUMNS,
        .local_ns = rows->local_ns};
    if (survey->gpu_count++ > 0)
        return;
    survey->driver_version = pool_string(pool, rows->cells[SMI_DRIVER]);
    survey->host = pool_string(pool, rows->cells[SMI_HOST]);
}

/* FNV-1a. */
static uint64_t digest(uint64_t sum, const char *text)
{
    for (; *text; text++)
        sum = (sum ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return sum;
}

/* Returns why the row makes the log unusable, or NULL. */
static const char *take_row(struct smi_survey *survey, const struct smi_rows *rows,
                            struct quantiles *polls, struct pool *pool)
{
    size_t number = smi_gpu_of(survey, rows, survey->row_count++);
    if (survey->key != SMI_COLUMNS && !*rows->cells[survey->key]) {
        file_skip_line(&rows->line, "it does not say which GPU it is of");
        return NULL;
    }
    if (number == SMI_MOST_GPUS)
        return "it has more than 64 GPUs; give each host a file of its own";
    if (number == survey->gpu_count)
        add_gpu(survey, rows, pool);
    if (strcmp(rows->cells[SMI_HOST], survey->host) != 0)
        return "it has the rows of several hosts; give each host a file of its own";
    struct smi_gpu *gpu = &survey->gpus[number];
    const char *name = rows->cells[SMI_NAME];
    if (*name && !*gpu->name)
        gpu->name = pool_string(pool, name);
    if (*name && strcmp(name, gpu->name) != 0)
        return "GPUs of different names cannot be told apart; " SMI_COMMAND " names each";
    for (enum smi_column column = 0; (int)column < SMI_POWERS && column < gpu->power; column++)
        if (smi_number(rows, column) > 0)
            gpu->power = column;
    gpu->limit_w = fmax(gpu->limit_w, smi_limit_w(rows));
    if (rows->local_ns > gpu->local_ns)
        quantiles_add(polls, seconds(rows->local_ns - gpu->local_ns));
    gpu->local_ns = rows->local_ns;
    for (enum smi_column column = 0; column <= SMI_TIME; column++)
        survey->digest = digest(survey->digest, rows->cells[column]);
    return NULL;
}

static bool has_power(const struct smi_survey *survey)
{
    for (size_t i = 0; i < survey->gpu_count; i++)
        if (survey->gpus[i].power != SMI_COLUMNS)
            return true;
    return false;
}

bool smi_survey(struct smi_survey *survey, struct record_file *file, struct pool *pool,
                struct text *why)
{
    *survey = (struct smi_survey){.key = find_key(smi_rows_open(file, pool))};
    if (survey->key == SMI_COLUMNS)
        survey->round_rows = count_gpus(smi_rows_open(file, pool));
    if (survey->key == SMI_COLUMNS && survey->round_rows == 0) {
        text_printf(why,
                    "%s has no index, uuid or pci.bus_id column, and its times do not show how "
                    "many GPUs its rows are of; add an index column, as %s does",
                    file->path, SMI_COMMAND);
        return false;
    }

    struct smi_rows *rows = smi_rows_open(file, pool);
    struct quantiles polls = {PAUSES_KEPT};
    const char *problem = NULL;
    while (!problem && smi_rows_next(rows))
        problem = take_row(survey, rows, &polls, pool);
    double poll_s = quantiles_at(&polls, 0.5);
    quantiles_free(&polls);
    survey->poll_ns = max_ns(1, llround(fmin(poll_s, LONGEST_POLL_S) * 1e9));
    survey->may_be_several =
        survey->round_rows == 1 && poll_s >= QUICK_CALL_S && poll_s < DOUBTFUL_POLL_S;

    if (problem)
        text_printf(why, "%s:%" PRIu64 ": %s", file->path, rows->line.at.line, problem);
    else if (rows->lines.error)
        text_printf(why, "cannot read %s: %s", file->path, strerror(rows->lines.error));
    else if (isnan(poll_s) && rows->first_problem)
        text_printf(why, "%s has too few rows that can be read (%s); %s writes a usable log",
                    file->path, rows->first_problem, SMI_COMMAND);
    else if (isnan(poll_s))
        text_printf(why,
                    "%s needs rows of one GPU at two times, the earlier first; %s goes on polling",
                    file->path, SMI_COMMAND);
    else if (!has_power(survey))
        text_printf(why, "%s has no figure for power, which its GPUs did not report", file->path);
    return why->length == 0;
}
