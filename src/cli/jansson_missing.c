/* Stands in for the commands that read records, in a build without jansson. */
#include "cli/commands.h"
#include "cli/matcha_diff.h"
#include "cli/report_options.h"
#include "render/message.h"

const char *report_missing(void)
{
    return "libjansson-dev (Debian, Ubuntu), jansson-devel (Fedora) or jansson (conda-forge, "
           "Homebrew)";
}

static int refuse(const char *command, int status)
{
    say("'joules %s' needs jansson, which this joules was built without; install %s, and build "
        "again",
        command, report_missing());
    return status;
}

static int run_report(struct arguments *arguments)
{
    (void)arguments;
    return refuse("report", STATUS_FAILED);
}

static int run_diff(struct arguments *arguments)
{
    (void)arguments;
    return refuse("diff", STATUS_TROUBLE);
}

int matcha_diff(int argc, char **argv)
{
    (void)argc, (void)argv;
    say("diff needs jansson; install %s, and build again", report_missing());
    return STATUS_FAILED;
}

int command_report(int argc, char **argv)
{
    return options_run(&report_usage, argc, argv, run_report);
}

int command_diff(int argc, char **argv)
{
    return options_run(&diff_usage, argc, argv, run_diff);
}
