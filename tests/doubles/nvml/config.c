#include "config.h"

#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum type { TEXT, FLAG, INTEGER, REAL, MILLISECONDS };

struct option {
    const char *name;
    enum type type;
    size_t offset;
    double min, max; /* For text, max is the size of the member. */
};

#define BOARD(member) offsetof(struct board, member)
#define CONFIG(member) offsetof(struct config, member)

static const struct option overrides[] = {
    {"name", TEXT, BOARD(name), 0, NVSIM_TEXT_SIZE},
    {"uuid", TEXT, BOARD(uuid), 0, NVSIM_TEXT_SIZE},
    {"arch", INTEGER, BOARD(arch), ARCH_UNKNOWN, 1000},
    {"memory_gib", INTEGER, BOARD(memory_gib), 1, 1e6},
    {"mig", INTEGER, BOARD(mig), 0, MAX_SLICES},
    {"idle_w", REAL, BOARD(idle_w), 0, 1e6},
    {"limit_w", REAL, BOARD(limit_w), 0, 1e6},
    {"cpu_w", REAL, BOARD(cpu_w), 0, 1e6},
    {"first_w", REAL, BOARD(first_w), 0, 1e6},
    {"gain", REAL, BOARD(gain), 0, 1000},
    {"denied", FLAG, BOARD(denied), 0, 1},
    {"root", FLAG, BOARD(root), 0, 1},
    {"telemetry", FLAG, BOARD(telemetry), 0, 1},
    {"call_ms", MILLISECONDS, BOARD(call_ns), 0, 1e6},
    {"slow_share", REAL, BOARD(slow_share), 0, 1},
    {"slow_ms", MILLISECONDS, BOARD(slow_ns), 0.01, 1e6},
    {"rise_ms", MILLISECONDS, BOARD(rise_ns), 0, 1e6},
    {"fall_ms", MILLISECONDS, BOARD(fall_ns), 0, 1e6},
    {"overshoot_pct", REAL, BOARD(overshoot_pct), 0, 1000},
    {"heat", FLAG, BOARD(heat), 0, 1},
    {"heat_s", REAL, BOARD(heat_s), 1e-3, 1e6},
    {"heat_c_per_w", REAL, BOARD(heat_c_per_w), 0, 10},
    {"leak_pct_per_c", REAL, BOARD(leak_pct_per_c), 0, 10},
    {"usage", FLAG, BOARD(usage), 0, 1},
    {"usage_instant", FLAG, BOARD(usage_instant), 0, 1},
    {"instant", FLAG, BOARD(instant), 0, 1},
    {"average", FLAG, BOARD(average), 0, 1},
    {"gpu_scope", FLAG, BOARD(gpu_scope), 0, 1},
    {"memory_scope", FLAG, BOARD(memory_scope), 0, 1},
    {"period_ms", MILLISECONDS, BOARD(period_ns), 0.01, 1e6},
    {"window_ms", MILLISECONDS, BOARD(window_ns), 0.01, 1e6},
    {"filter_ms", MILLISECONDS, BOARD(filter_ns), 0, 1e6},
    {"lag_ms", MILLISECONDS, BOARD(lag_ns), 0, 1e6},
    {"wander_ms", MILLISECONDS, BOARD(wander_ns), 0, 1000},
    {"quantum_w", REAL, BOARD(quantum_w), 0, 1e6},
    {"idle_noise", REAL, BOARD(idle_noise), 0, 1000},
    {"counter", FLAG, BOARD(counter), 0, 1},
    {"counter_period_ms", MILLISECONDS, BOARD(counter_period_ns), 0.01, 1e6},
    {"counter_cost_ms", MILLISECONDS, BOARD(counter_cost_ns), 0, 1e6},
    {"counter_loss_ms", MILLISECONDS, BOARD(counter_loss_ns), 0, 1e6},
    {"counter_offset_ms", MILLISECONDS, BOARD(counter_offset_ns), -1e6, 1e6},
    {"counter_gain", REAL, BOARD(counter_gain), 0, 1000},
    {"buffer", FLAG, BOARD(buffer), 0, 1},
    {"buffer_repeats", FLAG, BOARD(buffer_repeats), 0, 1},
    {"buffer_empty", FLAG, BOARD(buffer_empty), 0, 1},
    {"buffer_size", INTEGER, BOARD(buffer_size), 1, 1e5},
    {"buffer_period_ms", MILLISECONDS, BOARD(buffer_period_ns), 0.01, 1e6},
    {"buffer_window_ms", MILLISECONDS, BOARD(buffer_window_ns), 0.01, 1e6},
    {"buffer_filter_ms", MILLISECONDS, BOARD(buffer_filter_ns), 0, 1e6},
    {"buffer_late_ms", MILLISECONDS, BOARD(buffer_late_ns), 0, 1e6},
    {"buffer_jitter_ms", MILLISECONDS, BOARD(buffer_jitter_ns), 0, 1e6},
    {"buffer_missing", REAL, BOARD(buffer_missing), 0, 0.5},
    {"buffer_doze_ms", MILLISECONDS, BOARD(buffer_doze_ns), 0, 1e4},
    {"buffer_wake_ms", MILLISECONDS, BOARD(buffer_wake_ns), 0, 1e6},
    {"buffer_skew_ms", MILLISECONDS, BOARD(buffer_skew_ns), -1e11, 1e11},
    {"buffer_drift_ppm", REAL, BOARD(buffer_drift_ppm), -1e5, 1e5},
    {"buffer_1970", FLAG, BOARD(buffer_1970), 0, 1},
    {"buffer_gain", REAL, BOARD(buffer_gain), 0, 1000},
    {"buffer_bias_w", REAL, BOARD(buffer_bias_w), -1e6, 1e6},
    {"curve", TEXT, BOARD(curve_text), 0, PATH_SIZE},
    {"file", TEXT, BOARD(file), 0, PATH_SIZE},
    {"meter", TEXT, BOARD(meter), 0, PATH_SIZE},
    {"gpu", INTEGER, BOARD(file_gpu), 0, 1e6},
    {0},
};

static const struct option variables[] = {
    {"NVSIM_STATE", TEXT, CONFIG(state_path), 0, PATH_SIZE},
    {"NVSIM_FREE_CALLS", FLAG, CONFIG(free_calls), 0, 1},
    {"NVSIM_NOISE_W", REAL, CONFIG(noise_w), 0, 1e4},
    {"NVSIM_JITTER_MS", MILLISECONDS, CONFIG(jitter_ns), 0, 1e6},
    {"NVSIM_SEED", INTEGER, CONFIG(seed), INT32_MIN, INT32_MAX},
    {"NVSIM_INIT_ERROR", INTEGER, CONFIG(init_error), 0, 1e6},
    {0},
};

bool fail(char error[ERROR_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, ERROR_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool assign(void *object, const struct option *option, const char *value, char *error)
{
    void *member = (char *)object + option->offset;
    if (option->type == TEXT) {
        size_t size = strlen(value) + 1;
        if (size > (size_t)option->max)
            return fail(error, "%s is too long", option->name);
        memcpy(member, value, size);
        return true;
    }

    char *end;
    double number = strtod(value, &end);
    bool whole = option->type == FLAG || option->type == INTEGER;
    if (end == value || *end || !(number >= option->min && number <= option->max) ||
        (whole && number != floor(number)))
        return fail(error, "bad value '%s' for %s", value, option->name);

    if (option->type == FLAG)
        *(bool *)member = number != 0;
    else if (option->type == INTEGER)
        *(int *)member = (int)number;
    else if (option->type == REAL)
        *(double *)member = number;
    else
        *(int64_t *)member = llround(number * 1e6);
    return true;
}

static bool override(struct board *board, char *assignment, char *error)
{
    const char *name = strsep(&assignment, "=");
    board->counter_given |= strcmp(name, "counter") == 0;
    for (const struct option *option = overrides; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return assign(board, option, assignment ? assignment : "", error);
    return fail(error, "unknown override '%s'", name);
}

/* Removes a final "*N" from `part`. */
static void take_repeats(char *part, long *repeats)
{
    char *star = strrchr(part, '*');
    if (star && star[1] && star[1 + strspn(star + 1, "0123456789")] == '\0') {
        *repeats = strtol(star + 1, NULL, 10);
        *star = '\0';
    }
}

static bool read_curve(struct board *board, char *error)
{
    for (char *at = board->curve_text; *at; at += *at == '+') {
        double values[3];
        for (int i = 0; i < 3; i++)
            values[i] = strtod(at + (i > 0 && *at == '/'), &at);
        bool rises = board->curve_count == 0 || values[0] > board->limit_w;
        if (board->curve_count == MAX_CURVE_POINTS || !rises ||
            !(values[0] > 0 && values[1] > 0 && values[2] > 0))
            return fail(error, "a curve is LIMIT/TIME/WATTS+..., with rising limits");
        board->curve[board->curve_count++] = (struct limit_point){values[0], values[1], values[2]};
        board->limit_w = values[0];
    }
    return true;
}

static bool add_boards(struct config *config, char *entry, char *error)
{
    long repeats = 1;
    take_repeats(entry, &repeats);
    char *kind = strsep(&entry, ":");
    take_repeats(kind, &repeats);

    struct board board;
    if (!board_preset(&board, kind))
        return fail(error, "unknown board '%s'", kind);
    while (entry)
        if (!override(&board, strsep(&entry, ":"), error))
            return false;
    if (!read_curve(&board, error))
        return false;
    if ((strcmp(kind, "replay") == 0) != (board.file[0] != '\0'))
        return fail(error, "a replay needs file=PATH, and no other board takes it");
    if (board.meter[0] && !board.file[0])
        return fail(error, "only a replay takes meter=PATH");
    if (board.counter_period_ns == 0)
        board.counter_period_ns = board.period_ns;
    if (board.buffer_window_ns == 0)
        board.buffer_window_ns = board.buffer_period_ns;

    if (repeats > MAX_BOARDS - config->board_count)
        return fail(error, "more than %d boards", MAX_BOARDS);
    while (repeats-- > 0)
        config->boards[config->board_count++] = board;
    return true;
}

static const char *look_up(const char *const *settings, const char *name)
{
    size_t length = strlen(name);
    for (; settings && *settings; settings++)
        if (strncmp(*settings, name, length) == 0 && (*settings)[length] == '=')
            return *settings + length + 1;
    return NULL;
}

bool config_parse(struct config *config, const char *const *settings, char error[ERROR_SIZE])
{
    config->noise_w = 1;
    config->jitter_ns = 500000;
    for (const struct option *option = variables; option->name; option++) {
        const char *value = look_up(settings, option->name);
        if (!value || !value[0])
            continue;
        if (option->offset == CONFIG(init_error) && strcmp(value, "hang") == 0)
            config->init_error = INIT_HANGS;
        else if (!assign(config, option, value, error))
            return false;
    }

    const char *boards = look_up(settings, "NVSIM_BOARDS");
    char *list = strdup(boards ? boards : "datacenter");
    if (!list)
        return fail(error, "out of memory");
    bool parsed = true;
    for (char *rest = list; parsed && rest && *rest;)
        parsed = add_boards(config, strsep(&rest, ","), error);
    free(list);
    return parsed;
}
