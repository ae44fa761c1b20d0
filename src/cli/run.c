#include "cli/commands.h"
#include "cli/options.h"
#include "process/job.h"

static const struct usage usage = {
    .command = "run",
    .operands = "COMMAND [ARGUMENT...]",
    .about = "Runs COMMAND with its streams untouched, then prints its energy on stderr.\n"
             "The exit status is COMMAND's.",
    .examples = "joules run python train.py\n"
                "# With a record, carbon and cost\n"
                "joules run --output run.jsonl --region DE --price-kwh 0.30EUR python train.py\n"
                "# On every node of a job\n"
                "srun joules run --output job-%j/%h-%r.jsonl python train.py",
    .options = (const struct cli_option[]){RUN_UNITS_OPTION, UNIT_OPTION(NULL), {0}},
    .shared = SHARED_ALL | SHARED_EXPORT | SHARED_RANKS | SHARED_PID,
    .options_first = true,
    /* Only the total is asked for, so the curves need little history. */
    .defaults = (const char *const[]){"history", "10s", NULL},
};

static int run(struct arguments *arguments)
{
    if (!arguments->operands[0] && !arguments->pid)
        return usage_error(&usage, "no command to run");
    job_watch_lightly(arguments);

    struct job *job;
    if (!job_init(&job, arguments, JOB_MAY_RUN_UNMEASURED) || !job_open(job, NULL))
        return job_give_up(job);
    job_run(job, NULL, NULL);
    job_stop(job);
    return job_finish(job, (struct job_ending){0});
}

int command_run(int argc, char **argv)
{
    return options_run(&usage, argc, argv, run);
}
