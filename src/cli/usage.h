/* An option is declared once, as a row: parsing, --help and usage errors all come from it. */
#ifndef JOULES_CLI_USAGE_H
#define JOULES_CLI_USAGE_H

#include "base/text.h"
#include "joules.h"

/* A table ends with {0}. Each row sets one of the last seven members, or a setting and one other.
 */
struct cli_option {
    char letter; /* 0 if it has no short form. */
    const char *name;
    const char *value_name; /* NULL if it takes no value. */
    const char *help;       /* NULL keeps it out of --help. */
    const char *choices;    /* Words for the shell to offer, between spaces; or NULL. */
    bool *flag;
    const char **string;
    struct text *strings; /* Each value is added, and a NUL after it. */
    int64_t *duration_ns;
    uint64_t *count;
    const char *setting;                                   /* A key of joules_config_set(). */
    int (*take)(const char *value, joules_config *config); /* Returns 0, or an exit status. */
};

#define STEP_PATTERN_OPTION(target)                                                                \
    {                                                                                              \
        0, "step-pattern", "REGEX", "what marks a step, such as 'update (\\d+)'",                  \
            .string = (target)                                                                     \
    }

#define UNIT_OPTION(target)                                                                        \
    {                                                                                              \
        0, "unit", "NAME", "what a unit of work is called, such as token", .string = (target),     \
                                                                           .setting = "unit"       \
    }

#define RUN_UNITS_OPTION                                                                           \
    {                                                                                              \
        0, "units-per-run", "N", "the work that COMMAND does in all, for the energy per unit",     \
            .setting = "run_units"                                                                 \
    }

#define IDLE_POWER_OPTION                                                                          \
    {                                                                                              \
        0, "idle-power", "WATTS", "what the devices in the total draw at rest (default: as seen)", \
            .setting = "idle_w"                                                                    \
    }

/* The groups of shared options that a command may take. */
enum {
    SHARED_DEVICES = 1 << 0,  /* --gpus, --source */
    SHARED_TOTAL = 1 << 1,    /* --scope, --require */
    SHARED_RECORD = 1 << 2,   /* --output, --readings, --label, --run-id, --idle-power */
    SHARED_VOLUME = 1 << 3,   /* --quiet, --verbose */
    SHARED_INTERVAL = 1 << 4, /* --interval */
    SHARED_RATES = 1 << 5,    /* --region, --intensity, --pue and the prices */
    SHARED_ALL = (1 << 6) - 1,
    /* These are for run and wrap alone, and not part of SHARED_ALL. */
    SHARED_EXPORT = 1 << 7, /* --prometheus, --textfile, --otlp */
    SHARED_PID = 1 << 8,    /* --pid */
    SHARED_RANKS = 1 << 6,  /* --every-rank, without which a job's ranks divide the work */
};

struct usage {
    const char *command;
    const char *operands; /* As --help shows them, such as "[FILE]"; NULL refuses any. */
    const char *about;
    const char
        *examples; /* Command lines, each of which may follow a line that begins with "# ". */
    const struct cli_option *options; /* The command's own; may be NULL. */
    unsigned shared;
    bool options_first;     /* The first operand ends the options, because the rest is a child's. */
    bool takes_environment; /* JOULES_SOME_OPTION stands in for --some-option. */
    const char *const *defaults; /* Keys and values for joules_config_set(), then NULL. */
};

#endif
