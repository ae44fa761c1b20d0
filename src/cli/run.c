#include "cli/commands.h"
#include "cli/job.h"

static const struct usage usage = {
    .command = "run",
    .operands = "COMMAND [ARGUMENT...]",
    .about = "Runs COMMAND with its streams untouched, then prints its energy on stderr.\n"
             "The exit status is COMMAND's.",
    .shared = SHARED_ALL,
    .options_first = true,
};

static int run(struct arguments *arguments)
{
    if (!arguments->operands[0])
        return usage_error(&usage, "no command to run");
    /* Only the total is asked for, so the curves need little history. */
    joules_config_set(arguments->config, "history", "10s");

    struct job job;
    if (!job_init(&job, arguments) || !job_open(&job, NULL)) {
        job_cancel(&job);
        return STATUS_FAILED;
    }
    job_start(&job);
    while (!job.child.exited) {
        struct signalfd_siginfo info = job_next_signal(&job, -1, JOB_TICK_MS);
        if (info.ssi_signo != 0)
            child_handle_signal(&job.child, &info);
    }
    job_stop(&job);
    job_exit(&job, "");
}

int command_run(int argc, char **argv)
{
    struct arguments arguments;
    int status;
    if (options_parse(&usage, argc, argv, &arguments, &status)) {
        status = run(&arguments);
        arguments_free(&arguments);
    }
    return status;
}
