/* Parses a command line by the table of options in usage.h. */
#ifndef JOULES_CLI_OPTIONS_H
#define JOULES_CLI_OPTIONS_H

#include "cli/help.h"
#include "process/arguments.h"

/*
 * Returns true if the command should go on, and must then call arguments_free(). Otherwise the help
 * or an error has been printed, and *status is the exit status.
 */
bool options_parse(const struct usage *usage, int argc, char **argv, struct arguments *arguments,
                   int *status);
void arguments_free(struct arguments *arguments);

/* Parses the options, and returns the status of `run` unless that ends the command. */
int options_run(const struct usage *usage, int argc, char **argv, int (*run)(struct arguments *));

#endif
