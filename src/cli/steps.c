#include "cli/commands.h"
#include "cli/options.h"
#include "render/message.h"
#include "steps/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct {
    const char *pattern;
    bool explain;
} options;

static const struct usage usage = {
    .command = "steps",
    .operands = "[LOG]",
    .about = "Prints the step numbers that 'joules wrap' would find in LOG, one a line.\n"
             "With no LOG, or with -, reads standard input.",
    .examples = "joules steps train.log\n"
                "joules steps --step-pattern 'update (\\d+)' train.log",
    .options =
        (const struct cli_option[]){
            {'e', "explain", NULL, "also show how many steps each stands for, and its line",
             .flag = &options.explain},
            STEP_PATTERN_OPTION(&options.pattern),
            {0},
        },
};

struct step_listing {
    uint64_t count;
    struct text raw;
    struct text shown;
};

static void explain(struct step_listing *listing, const struct step_event *event)
{
    if (listing->count == 0)
        printf("%10s %7s  %-4s  %s\n", "step", "gap", "in", "text");
    text_clear(&listing->raw);
    text_clear(&listing->shown);
    text_add_bytes(&listing->raw, event->text, event->text_bytes);
    text_add_printable(&listing->shown, text_string(&listing->raw));

    printf("%10" PRId64, event->number);
    if (event->gap > 0)
        printf(" %7" PRId64, event->gap);
    else
        printf(" %7s", "start");
    printf("  %-4s  %s\n", event->is_bar ? "bar" : "line", text_string(&listing->shown));
}

static void list_step(void *context, const struct step_event *event)
{
    struct step_listing *listing = context;
    if (event->is_repeat)
        return;
    if (options.explain)
        explain(listing, event);
    else
        printf("%" PRId64 "\n", event->number);
    listing->count++;
}

/* Returns 0, or the errno of the read that failed. */
static int scan(struct step_scanner *scanner, int fd)
{
    static char bytes[256 << 10];
    ssize_t count;
    while ((count = read(fd, bytes, sizeof bytes)) > 0) {
        step_scanner_feed(scanner, STEP_STDOUT, bytes, (size_t)count, joules_now_ns());
        /* The input may be a live log with no end; main() reports a failure. */
        if (fflush(stdout) != 0)
            return 0;
    }
    if (count < 0)
        return errno;
    step_scanner_finish(scanner);
    return 0;
}

static int steps(struct arguments *arguments)
{
    const char *path = arguments->operands[0];
    if (path && arguments->operands[1])
        return usage_error(&usage, "one log at a time; join the parts of a log with cat");
    if (!path && isatty(STDIN_FILENO))
        return usage_error(&usage, "no log to read");
    bool from_stdin = !path || strcmp(path, "-") == 0;
    const char *name = from_stdin ? "standard input" : path;

    char why[256];
    struct step_listing listing = {0};
    struct step_scanner *scanner =
        step_scanner_new(options.pattern, list_step, &listing, why, sizeof why);
    if (!scanner) {
        say("%s%s", options.pattern ? "--step-pattern: " : "", why);
        return STATUS_USAGE;
    }
    int fd = from_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? errno : scan(scanner, fd);
    if (error != 0)
        say("cannot read %s: %s", name, strerror(error));
    else if (listing.count == 0 && options.pattern)
        say("no line of %s has a number that matches the pattern", name);
    else if (listing.count == 0)
        say("no steps were found in %s. If it has some, describe them, as in --step-pattern "
            "'update (\\d+)'.",
            name);

    step_scanner_free(scanner);
    text_free(&listing.raw);
    text_free(&listing.shown);
    return error != 0 ? STATUS_FAILED : 0;
}

int command_steps(int argc, char **argv)
{
    return options_run(&usage, argc, argv, steps);
}
