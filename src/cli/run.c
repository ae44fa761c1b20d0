#include "cli/commands.h"
#include "cli/job.h"

#include <limits.h>

static const struct usage usage = {
    .command = "run",
    .operands = "COMMAND [ARGUMENT...]",
    .about = "Runs COMMAND with its streams untouched, then prints its energy on stderr.\n"
             "The exit status is COMMAND's.",
    .shared = SHARED_ALL,
    .options_first = true,
    /* Only the total is asked for, so the curves need little history. */
    .defaults = (const char *const[]){"history", "10s", NULL},
};

static int run(struct arguments *arguments)
{
    if (!arguments->operands[0])
        return usage_error(&usage, "no command to run");
    job_watch_lightly(arguments);

    struct job job;
    if (!job_init(&job, arguments) || !job_open(&job, NULL)) {
        job_cancel(&job);
        return STATUS_FAILED;
    }
    job_start(&job);
    while (!job.child.exited) {
        job_print_messages(&job);
        job_wait(&job, NULL, 0, INT_MAX);
        if (job_should_suspend(&job))
            job_suspend(&job);
    }
    job_stop(&job);
    job_exit(&job, "");
}

int command_run(int argc, char **argv)
{
    return options_run(&usage, argc, argv, run);
}
