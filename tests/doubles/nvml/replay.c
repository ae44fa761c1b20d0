#include "replay.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum format { FORMAT_UNKNOWN, FORMAT_POLLS, FORMAT_PROBE, FORMAT_METER_HEADER, FORMAT_METER };

static bool append(struct series *series, double time_ms, double value)
{
    if (fabs(time_ms) > 1e12 || value < 0)
        return false;
    if (series->count == series->capacity) {
        size_t capacity = 2 * series->capacity + 256;
        struct point *points = realloc(series->points, capacity * sizeof *points);
        if (!points)
            return false;
        series->points = points;
        series->capacity = capacity;
    }
    /* Sorted as it grows: rows come in order, or nearly. */
    struct point point = {llround(time_ms * 1e6), value};
    size_t at = series->count++;
    for (; at > 0 && series->points[at - 1].time_ns > point.time_ns; at--)
        series->points[at] = series->points[at - 1];
    series->points[at] = point;
    return true;
}

static double integral_from(const struct point *point, int64_t time_ns)
{
    return point->integral + point->value * (time_ns - point->time_ns) * 1e-9;
}

static bool take_number(char **row, double *number)
{
    char *cell = strsep(row, ","), *end;
    if (!cell)
        return false;
    *number = strtod(cell, &end);
    return end != cell && !*end && isfinite(*number);
}

static bool read_poll_row(struct replay *replay, char *row)
{
    static const enum source columns[] = {SOURCE_UTILISATION, SOURCE_USAGE, SOURCE_INSTANT};
    double time_ms, value;
    if (!take_number(&row, &time_ms))
        return false;
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++)
        if (!take_number(&row, &value) || !append(&replay->series[columns[i]], time_ms, value))
            return false;
    return !row;
}

static bool read_probe_row(struct replay *replay, int wanted_gpu, char *row)
{
    double time_ms, gpu, value;
    if (!take_number(&row, &time_ms) || !take_number(&row, &gpu))
        return false;
    const char *source = strsep(&row, ",");
    if (!source || !take_number(&row, &value) || row)
        return false;
    if (gpu != wanted_gpu)
        return true;

    struct series *series = replay->series;
    if (strcmp(source, "average") == 0)
        return append(&series[SOURCE_AVERAGE], time_ms, value) &&
               append(&series[SOURCE_USAGE], time_ms, value);
    if (strcmp(source, "instant") == 0)
        return append(&series[SOURCE_INSTANT], time_ms, value);
    if (strcmp(source, "buffer") == 0)
        return append(&series[SOURCE_BUFFER], time_ms, value);
    return strcmp(source, "counter") == 0 && append(&series[SOURCE_COUNTER], time_ms, value);
}

/* Rows must be in time order, since each builds on the integral before it. */
static bool read_meter_row(struct series *meter, char *row)
{
    double time_ms, power_w;
    if (!take_number(&row, &time_ms) || !take_number(&row, &power_w) || row)
        return false;
    if (meter->count > 0 && time_ms * 1e6 <= meter->points[meter->count - 1].time_ns)
        return false;
    if (!append(meter, time_ms, power_w))
        return false;
    struct point *point = &meter->points[meter->count - 1];
    if (meter->count > 1)
        point->integral = integral_from(point - 1, point->time_ns);
    return true;
}

/* "# gpu=0 limit_w=700 name=NVIDIA H100". Overrides win. */
static void read_comment(struct board *board, const char *line)
{
    const char *gpu = strstr(line, "gpu="), *name = strstr(line, " name=");
    const char *limit = strstr(line, " limit_w="), *arch = strstr(line, " arch=");
    if (!gpu || strtol(gpu + strlen("gpu="), NULL, 10) != board->file_gpu)
        return;
    if (name && !board->name[0])
        snprintf(board->name, sizeof board->name, "%s", name + strlen(" name="));
    if (limit && board->limit_w == 0)
        board->limit_w = fmax(0, strtod(limit + strlen(" limit_w="), NULL));
    if (arch && board->arch == ARCH_UNKNOWN)
        board->arch = (int)strtol(arch + strlen(" arch="), NULL, 10);
}

/* `format` starts as FORMAT_UNKNOWN for readings, and as FORMAT_METER_HEADER for a meter. */
static bool read_header(enum format *format, const char *line)
{
    if (*format == FORMAT_METER_HEADER)
        *format = strcmp(line, "t_ms,meter_w") == 0 ? FORMAT_METER : FORMAT_UNKNOWN;
    else if (strcmp(line, "t_ms,util_pct,power_w,instant_w") == 0)
        *format = FORMAT_POLLS;
    else if (strcmp(line, "t_ms,gpu,source,value") == 0)
        *format = FORMAT_PROBE;
    return *format != FORMAT_UNKNOWN;
}

static bool read_line(struct replay *replay, struct board *board, enum format *format, char *line)
{
    line[strcspn(line, "\r\n")] = '\0';
    if (line[0] == '#' || line[0] == '\0') {
        read_comment(board, line);
        return true;
    }
    if (*format == FORMAT_POLLS)
        return read_poll_row(replay, line);
    if (*format == FORMAT_PROBE)
        return read_probe_row(replay, board->file_gpu, line);
    if (*format == FORMAT_METER)
        return read_meter_row(&replay->meter, line);
    return read_header(format, line);
}

static int arch_of(const char *name)
{
    static const struct {
        const char *part;
        int arch;
    } models[] = {
        {"P100", 4}, {"GTX 10", 4}, {"V100", 5},   {"Tesla T4", 6}, {"RTX 20", 6},
        {"A100", 7}, {"RTX 30", 7}, {"RTX 40", 8}, {"L4", 8},       {"H100", 9},
        {"H200", 9}, {"B200", 10},  {"B300", 10},  {"RTX 50", 10},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        if (strstr(name, models[i].part))
            return models[i].arch;
    return ARCH_UNKNOWN;
}

static bool describe(struct replay *replay, struct board *board, char *error)
{
    const struct series *series = replay->series;
    board->usage = board->usage && series[SOURCE_USAGE].count > 0;
    board->instant = board->instant && series[SOURCE_INSTANT].count > 0;
    board->average = board->average && series[SOURCE_AVERAGE].count > 0;
    board->buffer = board->buffer && series[SOURCE_BUFFER].count > 0;
    replay->meter_counts = board->meter[0] && board->counter_given;
    board->counter = board->counter && (replay->meter_counts || series[SOURCE_COUNTER].count > 0);
    board->memory_scope = false;
    board->cpu_w = 0;
    if (!board->name[0])
        snprintf(board->name, sizeof board->name, "Replayed GPU");
    if (board->arch == ARCH_UNKNOWN)
        board->arch = arch_of(board->name);

    if (board->meter[0] && replay->meter.count == 0)
        return fail(error, "%s has no readings", board->meter);
    for (int source = 0; source < SOURCES; source++)
        if (series[source].count > 0)
            return true;
    return fail(error, "%s has no readings for GPU %d", board->file, board->file_gpu);
}

static bool read_file(struct replay *replay, struct board *board, const char *path,
                      enum format format, char *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "%s: %s", path, strerror(errno));
    char line[512];
    bool read = true;
    for (int number = 1; read && fgets(line, sizeof line, file); number++)
        read = read_line(replay, board, &format, line) ||
               fail(error, "%s: cannot read line %d", path, number);
    fclose(file);
    return read;
}

struct replay *replay_load(struct board *board, char error[ERROR_SIZE])
{
    struct replay *replay = calloc(1, sizeof *replay);
    if (!replay) {
        fail(error, "out of memory");
        return NULL;
    }
    if (read_file(replay, board, board->file, FORMAT_UNKNOWN, error) &&
        (!board->meter[0] || read_file(replay, board, board->meter, FORMAT_METER_HEADER, error)) &&
        describe(replay, board, error))
        return replay;
    replay_free(replay);
    return NULL;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    for (int source = 0; source < SOURCES; source++)
        free(replay->series[source].points);
    free(replay->meter.points);
    free(replay);
}

size_t series_count_at(const struct series *series, int64_t time_ns)
{
    size_t low = 0, high = series->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (series->points[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct point *point_at(const struct series *series, int64_t time_ns)
{
    size_t count = series_count_at(series, time_ns);
    return &series->points[count > 0 ? count - 1 : 0];
}

double series_value_at(const struct series *series, int64_t time_ns)
{
    return point_at(series, time_ns)->value;
}

double series_integral_at(const struct series *series, int64_t time_ns)
{
    return integral_from(point_at(series, time_ns), time_ns);
}
