/* An option is declared once, as a row: parsing, --help and usage errors all come from it. */
#ifndef JOULES_CLI_OPTIONS_H
#define JOULES_CLI_OPTIONS_H

#include "joules.h"

enum { STATUS_FAILED = 1, STATUS_USAGE = 2 };

/* A table ends with {0}. Each row sets one of the last five members, or a setting and one other. */
struct cli_option {
    char letter; /* 0 if it has no short form. */
    const char *name;
    const char *value_name; /* NULL if it takes no value. */
    const char *help;       /* NULL keeps it out of --help. */
    bool *flag;
    const char **string;
    int64_t *duration_ns;
    uint64_t *count;
    const char *setting; /* A key of joules_config_set(). */
};

#define STEP_PATTERN_OPTION(target)                                                                \
    {                                                                                              \
        0, "step-pattern", "REGEX", "what marks a step, such as 'update (\\d+)'",                  \
            .string = (target)                                                                     \
    }

/* The groups of shared options that a command may take. */
enum {
    SHARED_DEVICES = 1 << 0,  /* --gpus, --source */
    SHARED_TOTAL = 1 << 1,    /* --scope, --require */
    SHARED_RECORD = 1 << 2,   /* --output, --label, --run-id, --region */
    SHARED_VOLUME = 1 << 3,   /* --quiet, --verbose */
    SHARED_INTERVAL = 1 << 4, /* --interval */
    SHARED_ALL = (1 << 5) - 1,
};

struct usage {
    const char *command;
    const char *operands; /* As --help shows them, such as "[FILE]"; NULL refuses any. */
    const char *about;
    const struct cli_option *options; /* The command's own; may be NULL. */
    unsigned shared;
    bool options_first;     /* The first operand ends the options, because the rest is a child's. */
    bool takes_environment; /* JOULES_SOME_OPTION stands in for --some-option. */
    const char *const *defaults; /* Keys and values for joules_config_set(), then NULL. */
};

struct arguments {
    joules_config *config; /* Holds the options that are settings of the meter. */
    bool quiet;
    bool verbose;
    const char *output; /* As given; or NULL. */
    char **operands;    /* Ends with NULL. */
};

/*
 * Returns true if the command should go on, and must then call arguments_free(). Otherwise the help
 * or an error has been printed, and *status is the exit status.
 */
bool options_parse(const struct usage *usage, int argc, char **argv, struct arguments *arguments,
                   int *status);
void arguments_free(struct arguments *arguments);

/* Parses the options, and returns the status of `run` unless that ends the command. */
int options_run(const struct usage *usage, int argc, char **argv, int (*run)(struct arguments *));

/* Prints the cause and where to find help. Returns STATUS_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const struct usage *usage, const char *format,
                                                      ...);

#endif
