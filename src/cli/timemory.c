/* `timemory-nvml`'s options. getopt_long() cannot read them: an optional value may be the next
 * word. */
#include "compat/timemory.h"

#include "base/status.h"
#include "cli/commands.h"
#include "render/message.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    HELP,
    DEBUGGING,
    VERBOSE,
    QUIET,
    BUFFER_COUNT,
    MAX_SAMPLES,
    DUMP_INTERVAL,
    SAMPLE_INTERVAL,
    TIME_FORMAT,
    OUTPUT,
    OPTION_COUNT
};

static const struct timemory_option {
    const char *letters;
    const char *name;
    const char *value_name; /* NULL if it takes no value; in brackets if that is optional. */
    const char *variable;
    const char *fallback;
    const char *help;
} rows[OPTION_COUNT] = {
    {"h?", "help", NULL, NULL, NULL, "Print this"},
    {"", "debug", NULL, "TIMEMORY_NVML_DEBUG", "false", "Print diagnostics"},
    {"v", "verbose", "[N]", "TIMEMORY_NVML_VERBOSE", "0", "Say more; 1 if no N is given"},
    {"q", "quiet", NULL, NULL, NULL, "Say as little as possible"},
    {"c", "buffer-count", "N", "TIMEMORY_NVML_BUFFER_COUNT", "1000",
     "Keep the newest N measurements"},
    {"m", "max-samples", "N", "TIMEMORY_NVML_MAX_SAMPLES", "0",
     "Stop after N measurements; 0 is no limit"},
    {"i", "dump-interval", "N", "TIMEMORY_NVML_DUMP_INTERVAL", "1000",
     "Write the file every N measurements"},
    {"s", "sample-interval", "X", "TIMEMORY_NVML_SAMPLE_INTERVAL", "1.0",
     "Seconds between measurements"},
    {"f", "time-format", "FMT", "TIMEMORY_NVML_TIME_FORMAT", "%F_%I:%M:%S_%p",
     "Label each measurement, as for strftime"},
    {"o", "output", "[NAME]", "TIMEMORY_NVML_OUTPUT", "timemory-nvml-output",
     "Write NAME.json; %p is the process id, and %j the SLURM job id"},
};

struct timemory_parser {
    char **argv;
    bool given[OPTION_COUNT];
    const char *values[OPTION_COUNT]; /* NULL for a bare flag. */
    bool failed;
};

static void print_help(const char *argv0)
{
    fprintf(stderr,
            "[%s] Usage: %s [ ...options... ] -- <CMD> <ARGS>\n\n"
            "Records each GPU's state, power and energy while <CMD> runs, or with no <CMD> until "
            "it is\nstopped. This is joules, standing in for timemory-nvml.\n\nOptions:\n",
            argv0, argv0);
    for (const struct timemory_option *row = rows; row < rows + OPTION_COUNT; row++) {
        int width = fprintf(stderr, "    ");
        for (const char *letter = row->letters; *letter; letter++)
            width += fprintf(stderr, "-%c, ", *letter);
        width += fprintf(stderr, "--%s %s", row->name, row->value_name ? row->value_name : "");
        fprintf(stderr, "%*s%s", 32 - width, "", row->help);
        if (row->variable)
            fprintf(stderr, " (default: %s) (env: %s)", row->fallback, row->variable);
        fputc('\n', stderr);
    }
}

static void fail(struct timemory_parser *parser, const char *word, const char *reason)
{
    if (parser->failed)
        return;
    parser->failed = true;
    say("'%s' %s", word, reason);
    struct text line = {0};
    text_add(&line, "Error in command:");
    for (char **argument = parser->argv; *argument; argument++) {
        text_add(&line, " ");
        text_add_printable(&line, *argument);
    }
    text_add(&line, "\n\n");
    message_print(&line);
    text_free(&line);
}

static const struct timemory_option *find_row(const char *word)
{
    size_t length = strcspn(word, "=");
    for (const struct timemory_option *row = rows; word[0] == '-' && row < rows + OPTION_COUNT;
         row++)
        if (word[1] == '-'
                ? length == 2 + strlen(row->name) && strncmp(word + 2, row->name, length - 2) == 0
                : length == 2 && strchr(row->letters, word[1]))
            return row;
    return NULL;
}

static bool is_value(const char *word, bool optional)
{
    if (!word || strcmp(word, "--") == 0 || find_row(word))
        return false;
    return !optional || word[0] != '-' || isdigit((unsigned char)word[1]);
}

/* Returns the command. */
static char **read_flags(struct timemory_parser *parser)
{
    char **word = parser->argv + 1;
    for (; *word && strcmp(*word, "--") != 0; word++) {
        const struct timemory_option *row = find_row(*word);
        if (!row) {
            fail(parser, *word, "is not an option; a command goes after --");
            continue;
        }
        bool optional = row->value_name && row->value_name[0] == '[';
        const char *equals = strchr(*word, '='), *value = equals ? equals + 1 : NULL;
        if (!value && row->value_name && is_value(word[1], optional))
            value = *++word;
        if (!value && row->value_name && !optional)
            fail(parser, *word, "needs a value");
        parser->given[row - rows] = true;
        parser->values[row - rows] = value;
    }
    return *word ? word + 1 : word;
}

/* The flag's, else the variable's, else the default. */
static const char *value_of(const struct timemory_parser *parser, int option, const char *if_bare)
{
    if (parser->given[option])
        return parser->values[option] ? parser->values[option] : if_bare;
    const char *value = getenv(rows[option].variable);
    return value && *value ? value : rows[option].fallback;
}

static double number_of(struct timemory_parser *parser, int option, double least, double most)
{
    const char *value = value_of(parser, option, "1");
    char *end;
    double number = strtod(value, &end);
    if (end != value && end[strspn(end, " \t\r\n")] == '\0' && number >= least && number <= most)
        return number;
    char reason[128];
    snprintf(reason, sizeof reason, "is no value for %s%s; give a number from %g to %g",
             parser->given[option] ? "--" : "",
             parser->given[option] ? rows[option].name : rows[option].variable, least, most);
    fail(parser, value, reason);
    return 0;
}

static bool is_true(const char *value)
{
    static const char *const words[] = {"off", "false", "no", "n", "f", NULL};
    for (const char *const *word = words; *word; word++)
        if (strcasecmp(value, *word) == 0)
            return false;
    return value[strspn(value, "0")] != '\0';
}

static void name_file(const struct timemory_parser *parser, struct timemory_settings *settings)
{
    struct text made = {0};
    const char *name = value_of(parser, OUTPUT, "");
    if (!*name) {
        text_printf(&made, "%s-output/%s", settings->argv0,
                    base_name(settings->command[0] ? settings->command[0] : settings->argv0));
        name = text_string(&made);
        fprintf(stderr, "[%s]> No name follows -o, so the output is '%s'\n", settings->argv0, name);
    }
    const char *job = getenv("SLURM_JOB_ID");
    for (const char *at = name; *at; at++)
        if (at[0] == '%' && (at[1] == 'p' || at[1] == 'j'))
            text_printf(&settings->path, "%ld",
                        *++at == 'p' ? (long)getpid() : strtol(job ? job : "0", NULL, 10));
        else
            text_add_bytes(&settings->path, at, 1);
    text_add(&settings->path, ".json");
    text_free(&made);
}

static void choose_memory_unit(struct timemory_settings *settings)
{
    static const struct memory_unit {
        const char *brief, *name;
        double bytes;
    } units[] = {
        {"b", "byte", 1},
        {"kb", "kilobyte", 1e3},
        {"mb", "megabyte", 1e6},
        {"gb", "gigabyte", 1e9},
        {"tb", "terabyte", 1e12},
        {"pb", "petabyte", 1e15},
        {"kib", "kibibyte", 0x1p10},
        {"mib", "mebibyte", 0x1p20},
        {"gib", "gibibyte", 0x1p30},
        {"tib", "tebibyte", 0x1p40},
        {"pib", "pebibyte", 0x1p50},
        {0},
    };
    settings->memory_unit = "MB";
    settings->memory_unit_bytes = 1e6;
    const char *wanted = getenv("TIMEMORY_MEMORY_UNITS");
    if (!wanted || !*wanted)
        return;
    for (const struct memory_unit *unit = units; unit->name; unit++)
        if (strcasecmp(wanted, unit->brief) == 0 || strcasecmp(wanted, unit->name) == 0) {
            settings->memory_unit = unit == units ? unit->name : unit->brief;
            settings->memory_unit_bytes = unit->bytes;
            return;
        }
    say("warning: TIMEMORY_MEMORY_UNITS is '%s', not a unit such as kb or gib, so MB is used",
        wanted);
}

int timemory_main(int argc, char **argv)
{
    (void)argc;
    const double most = 1e15;
    struct timemory_parser parser = {argv};
    struct timemory_settings settings = {.argv0 = argv[0], .command = read_flags(&parser)};
    if (!parser.given[HELP]) {
        bool quiet = parser.given[QUIET];
        settings.debug = !quiet && is_true(value_of(&parser, DEBUGGING, "true"));
        settings.verbose = quiet && !parser.given[VERBOSE]
                               ? -1
                               : (int64_t)number_of(&parser, VERBOSE, -most, most);
        settings.buffer_count = (int64_t)number_of(&parser, BUFFER_COUNT, 0, most);
        settings.max_samples = (int64_t)number_of(&parser, MAX_SAMPLES, 0, most);
        settings.dump_interval = (int64_t)number_of(&parser, DUMP_INTERVAL, 0, most);
        settings.sample_interval_s = number_of(&parser, SAMPLE_INTERVAL, 0, 86400);
        settings.time_format = value_of(&parser, TIME_FORMAT, "");
    }
    if (parser.failed || parser.given[HELP]) {
        print_help(argv[0]);
        return parser.failed ? STATUS_FAILED : 0;
    }
    name_file(&parser, &settings);
    choose_memory_unit(&settings);
    int status = timemory_run(&settings);
    text_free(&settings.path);
    return status;
}
