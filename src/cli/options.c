#include "cli/options.h"

#include "api/session.h"
#include "base/duration.h"
#include "base/numbers.h"
#include "cli/help.h"
#include "render/message.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_OPTIONS = 48, FIRST_LONG_CODE = 256 };

struct option_table {
    struct cli_option rows[MAX_OPTIONS + 1];
    bool given[MAX_OPTIONS];
    size_t count;
};

static void add_rows(struct option_table *table, const struct cli_option *rows)
{
    for (; rows && rows->name; rows++) {
        assert(table->count < MAX_OPTIONS);
        table->rows[table->count++] = *rows;
    }
}

static void add_shared_rows(struct option_table *table, unsigned groups,
                            struct arguments *arguments)
{
    static const struct cli_option devices[] = {
        {'g', "gpus", "LIST", "GPUs to measure: all, none, or numbers and UUIDs such as 0,2",
         .setting = "gpus"},
        {0, "gpu", "LIST", NULL, .setting = "gpus"},
        {0, "source", "NAME", "GPU readings to use: auto, buffer, instant, counter or average",
         .setting = "source", .choices = "auto buffer instant counter average"},
        {0},
    };
    static const struct cli_option total[] = {
        {0, "scope", "KINDS", "what the total covers: all, platform, or some of gpu,cpu,dram",
         .setting = "scope", .choices = "all platform gpu cpu dram"},
        {0, "require", "KINDS", "refuse to start unless these are measured, such as gpu",
         .setting = "require", .choices = "gpu cpu dram platform"},
        {0},
    };
    const struct cli_option record[] = {
        {'o', "output", "FILE", "append a JSON Lines record (%p process, %j job, %h host, %r rank)",
         .string = &arguments->output, .setting = "output"},
        {0, "readings", "SWITCH", "keep the raw readings in the record: on or off",
         .choices = "on off", .setting = "readings"},
        {'l', "label", "KEY=VALUE", "keep a label in the record; may be repeated",
         .setting = "label"},
        {0, "run-id", "ID", "name the run in the record (default: the launcher's, or random)",
         .setting = "run_id"},
        IDLE_POWER_OPTION,
        {0},
    };
    static const struct cli_option rates[] = {
        {0, "region", "NAME", "add carbon for a grid, such as DE, US-CA or us-east-1",
         .setting = "region"},
        {0, "intensity", "N|FILE", "add carbon at N gCO2e/kWh, or from an hourly CSV file",
         .setting = "intensity"},
        {0, "pue", "FACTOR", "count the facility's overhead in carbon and cost, such as 1.2",
         .setting = "pue"},
        {0, "price-kwh", "PRICE", "add the electricity's cost, such as 0.12 or 0.30EUR",
         .setting = "price_kwh"},
        {0, "price-gpu-hour", "PRICE", "add the GPUs' rental", .setting = "price_gpu_hour"},
        {0},
    };
    static const struct cli_option interval[] = {
        {'i', "interval", "TIME", "time between the record's samples, such as 250ms (default 1s)",
         .setting = "interval"},
        {0},
    };
    const struct cli_option export[] = {
        {0, "prometheus", "[HOST]:PORT", "serve /metrics there; on loopback unless HOST is given",
         .string = &arguments->export.prometheus},
        {0, "textfile", "FILE", "keep the same metrics in a .prom file, for node_exporter",
         .string = &arguments->export.textfile},
        {0, "otlp", "URL", "push them to OpenTelemetry, such as at http://localhost:4318",
         .string = &arguments->export.otlp.url},
        {0, "otlp-header", "KEY=VALUE",
         "add a header, which ps shows; or OTEL_EXPORTER_OTLP_HEADERS",
         .strings = &arguments->export.otlp.headers},
        {0, "otlp-interval", "TIME", "time between pushes (default 10s)",
         .duration_ns = &arguments->export.otlp.interval_ns},
        {0},
    };
    const struct cli_option volume[] = {
        {'q', "quiet", NULL, "print no progress or summary, only warnings and results",
         .flag = &arguments->quiet},
        {'v', "verbose", NULL, "also list each device, and why other sensors are not in use",
         .flag = &arguments->verbose},
        {0},
    };
    const struct cli_option ranks[] = {
        {0, "every-rank", NULL, "under a launcher, measure and print a summary in each rank",
         .flag = &arguments->every_rank},
        {0},
    };
    const struct cli_option attach[] = {
        {0, "pid", "PID", "in place of COMMAND, measure a running process's GPUs until it ends",
         .count = &arguments->pid},
        {0},
    };
    add_rows(table, groups & SHARED_PID ? attach : NULL);
    arguments->every_rank = !(groups & SHARED_RANKS);
    add_rows(table, groups & SHARED_DEVICES ? devices : NULL);
    add_rows(table, groups & SHARED_TOTAL ? total : NULL);
    add_rows(table, groups & SHARED_RECORD ? record : NULL);
    add_rows(table, groups & SHARED_INTERVAL ? interval : NULL);
    add_rows(table, groups & SHARED_RATES ? rates : NULL);
    add_rows(table, groups & SHARED_EXPORT ? export : NULL);
    add_rows(table, groups & SHARED_RANKS ? ranks : NULL);
    add_rows(table, groups & SHARED_VOLUME ? volume : NULL);
}

static const struct cli_option *find_row(const struct option_table *table, int code)
{
    if (code >= FIRST_LONG_CODE)
        return &table->rows[code - FIRST_LONG_CODE];
    for (size_t i = 0; code != 0 && i < table->count; i++)
        if (table->rows[i].letter == code)
            return &table->rows[i];
    return NULL;
}

/* `origin` is the flag or the variable. */
static int apply(const struct cli_option *row, const char *origin, const char *value,
                 joules_config *config)
{
    if (row->flag)
        *row->flag = true;
    if (row->string)
        *row->string = value;
    if (row->strings)
        text_add_bytes(row->strings, value, strlen(value) + 1);
    if (row->duration_ns && !duration_parse(value, row->duration_ns)) {
        say("%s: '%s' is not a time above zero; write it as 250ms, 2s or 5m", origin, value);
        return STATUS_USAGE;
    }
    if (row->count && !count_parse(value, INT64_MAX, row->count)) {
        say("%s: '%s' is not a whole number above zero", origin, value);
        return STATUS_USAGE;
    }
    if (row->setting && joules_config_set(config, row->setting, value) != 0) {
        say("%s: %s", origin, joules_last_error());
        return STATUS_USAGE;
    }
    return row->take ? row->take(value, config) : 0;
}

/* A message leaves out an unknown option's value, which may be a secret. */
static int name_length(const char *word)
{
    return (int)strcspn(word, "=");
}

/* Explains getopt_long()'s ':' or '?'. `word` is the last one that it consumed. */
static int reject(const struct usage *usage, const struct option_table *table, const char *word)
{
    const struct cli_option *row = find_row(table, optopt);
    if (row && row->value_name)
        return usage_error(usage, "--%s needs a value: --%s %s", row->name, row->name,
                           row->value_name);
    if (row)
        return usage_error(usage, "--%s takes no value", row->name);
    if (optopt != 0)
        return usage_error(usage, "unknown option '-%c'", optopt);

    struct guess guess = guess_start(word + 2);
    for (row = table->rows; row->name; row++)
        if (row->help)
            guess_consider(&guess, row->name);
    if (guess.best)
        return usage_error(usage, "unknown or ambiguous option '%.*s'; did you mean --%s?",
                           name_length(word), word, guess.best);
    return usage_error(usage, "unknown or ambiguous option '%.*s'", name_length(word), word);
}

/* As in `-output FILE`, which getopt_long() would read as `-o utput`. */
static const struct cli_option *lacks_a_dash(const struct option_table *table, const char *word)
{
    for (const struct cli_option *row = table->rows; word && word[0] == '-' && row->name; row++) {
        size_t length = strlen(row->name);
        if (strncmp(word + 1, row->name, length) == 0 && strchr("=", word[1 + length]))
            return row;
    }
    return NULL;
}

static int parse(const struct usage *usage, struct option_table *table, int argc, char **argv,
                 joules_config *config)
{
    struct option longs[MAX_OPTIONS + 1] = {{0}};
    char shorts[2 * MAX_OPTIONS + 3] = {0};
    char *end = stpcpy(shorts, usage->options_first ? "+:" : ":");
    for (size_t i = 0; i < table->count; i++) {
        const struct cli_option *row = &table->rows[i];
        longs[i] = (struct option){row->name, row->value_name ? required_argument : no_argument,
                                   NULL, FIRST_LONG_CODE + (int)i};
        if (row->letter)
            *end++ = row->letter;
        if (row->letter && row->value_name)
            *end++ = ':';
    }

    int status = 0;
    optind = 0; /* Starts afresh: the man pages describe one command after another. */
    while (status == 0) {
        const char *next = argv[optind ? optind : 1];
        const struct cli_option *row = lacks_a_dash(table, next);
        if (row)
            return usage_error(usage, "unknown option '%.*s'; did you mean --%s?",
                               name_length(next), next, row->name);
        int code = getopt_long(argc, argv, shorts, longs, NULL);
        if (code == -1)
            break;
        row = find_row(table, code);
        if (!row)
            return reject(usage, table, argv[optind - 1]);
        char flag[64];
        snprintf(flag, sizeof flag, "--%s", row->name);
        table->given[row - table->rows] = true;
        status = apply(row, flag, optarg, config);
    }
    return status;
}

/*
 * Whether the command line overrides the row's variable: by the row's own flag, by another flag for
 * the same setting, or by a switch that contradicts it, as --quiet does every other.
 */
static bool is_decided(const struct option_table *table, const struct cli_option *row,
                       const bool *quiet)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct cli_option *other = &table->rows[i];
        bool same = other == row ||
                    (row->setting && other->setting && strcmp(row->setting, other->setting) == 0);
        bool opposed = row->flag && other->flag && (row->flag == quiet || other->flag == quiet);
        if (table->given[i] && (same || opposed))
            return true;
    }
    return false;
}

static bool means_no(const char *value)
{
    static const char *const words[] = {"0", "off", "false", "no", "n", "f", NULL};
    for (const char *const *word = words; *word; word++)
        if (strcasecmp(value, *word) == 0)
            return true;
    return false;
}

static int read_environment(const struct option_table *table, struct arguments *arguments)
{
    int status = 0;
    for (const struct cli_option *row = table->rows; !status && row < table->rows + table->count;
         row++) {
        char name[64];
        snprintf(name, sizeof name, "JOULES_%s", row->name);
        for (char *at = name; *at; at++)
            *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
        const char *value = getenv(name);
        if (value && *value && !(row->flag && means_no(value)) && row->letter != 'h' &&
            !is_decided(table, row, &arguments->quiet))
            status = apply(row, name, value, arguments->config);
    }
    return status;
}

bool options_parse(const struct usage *usage, int argc, char **argv, struct arguments *arguments,
                   int *status)
{
    *arguments = (struct arguments){0};
    int error = joules_config_new(&arguments->config);
    if (error != 0) {
        say("%s", joules_strerror(error));
        *status = STATUS_FAILED;
        return false;
    }

    for (const char *const *pair = usage->defaults; pair && *pair; pair += 2)
        joules_config_set(arguments->config, pair[0], pair[1]);

    bool help = false;
    struct option_table table = {0};
    add_rows(&table, usage->options);
    add_shared_rows(&table, usage->shared, arguments);
    add_rows(&table, (struct cli_option[]){{'h', "help", NULL, "print this", .flag = &help}, {0}});

    *status = parse(usage, &table, argc, argv, arguments->config);
    arguments->operands = argv + optind;
    if (*status == 0 && !help && usage->takes_environment)
        *status = read_environment(&table, arguments);
    if (*status == 0 && help)
        help_printer(usage, table.rows);
    else if (*status == 0 && !usage->operands && arguments->operands[0])
        *status = usage_error(usage, "unexpected argument '%s'", arguments->operands[0]);
    else if (*status == 0 && arguments->pid && arguments->operands[0])
        *status = usage_error(usage, "--pid measures a process that is already running; give no "
                                     "command with it");
    else if (*status == 0 && arguments->pid && config_view(arguments->config).has_run_units)
        *status = usage_error(usage, "--pid misses the start of the run, so --units-per-run would "
                                     "give too low a figure; leave it out");
    else if (*status == 0)
        return true;
    arguments_free(arguments);
    return false;
}

void arguments_free(struct arguments *arguments)
{
    joules_config_free(arguments->config);
    arguments->config = NULL;
    text_free(&arguments->export.otlp.headers);
}

int options_run(const struct usage *usage, int argc, char **argv, int (*run)(struct arguments *))
{
    struct arguments arguments;
    int status;
    if (options_parse(usage, argc, argv, &arguments, &status)) {
        status = run(&arguments);
        arguments_free(&arguments);
    }
    return status;
}
