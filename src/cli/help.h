/* What a command's option table says to people: its help, and what a mistyped word meant. */
#ifndef JOULES_CLI_HELP_H
#define JOULES_CLI_HELP_H

#include "base/text.h"
#include "cli/usage.h"

/* Gets all of a command's options, shared ones included, ending with {0}. */
typedef void help_style(const struct usage *usage, const struct cli_option *options);

/* What --help calls. The man pages and the completion scripts put their own here. */
extern help_style *help_printer;

extern const char help_on_environment[];

/* Prints the cause and where to find help. Returns STATUS_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const struct usage *usage, const char *format,
                                                      ...);

/* The search for the word that is nearest to a typed one, which ends at any '='. */
struct guess {
    char typed[LONGEST_COMPARED + 1];
    const char *best; /* NULL while none is near enough. */
    size_t edits;
};

struct guess guess_start(const char *typed);
void guess_consider(struct guess *guess, const char *word);

#endif
