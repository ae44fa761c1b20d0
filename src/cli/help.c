#include "cli/help.h"

#include "base/status.h"
#include "render/message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 30 };

const char help_on_environment[] =
    "Each option has an environment variable, over which it wins: JOULES_MAX_SAMPLES=10,\n"
    "JOULES_QUIET=1, and so on.";

static void print_synopsis(FILE *stream, const struct usage *usage)
{
    fprintf(stream, "usage: %s %s [OPTION...]%s%s", program_name, usage->command,
            usage->operands ? " " : "", usage->operands ? usage->operands : "");
}

static void print_help(const struct usage *usage, const struct cli_option *options)
{
    print_synopsis(stdout, usage);
    printf("\n\n%s\n\nOptions:\n", usage->about);
    for (const struct cli_option *row = options; row->name; row++) {
        if (!row->help)
            continue;
        int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
        width += printf("--%s %s", row->name, row->value_name ? row->value_name : "");
        printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", row->help);
    }
    if (usage->takes_environment)
        printf("\n%s\n", help_on_environment);
    if (usage->examples)
        puts("\nExamples:");
    for (const char *line = usage->examples; line && *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length;
    }
}

help_style *help_printer = print_help;

int usage_error(const struct usage *usage, const char *format, ...)
{
    char *cause;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&cause, format, arguments) >= 0) {
        say("%s", cause);
        free(cause);
    }
    va_end(arguments);
    print_synopsis(stderr, usage);
    fprintf(stderr, "\n'%s %s --help' lists the options.\n", program_name, usage->command);
    return STATUS_USAGE;
}

struct guess guess_start(const char *typed)
{
    struct guess guess = {0};
    for (size_t i = 0; i < LONGEST_COMPARED && typed[i] && typed[i] != '='; i++)
        guess.typed[i] = (char)tolower((unsigned char)typed[i]);
    return guess;
}

void guess_consider(struct guess *guess, const char *word)
{
    size_t length = strlen(guess->typed);
    size_t edits = length > 2 && strstr(word, guess->typed) ? 1 : edit_distance(guess->typed, word);
    if (3 * edits <= length && (!guess->best || edits < guess->edits)) {
        guess->best = word;
        guess->edits = edits;
    }
}
