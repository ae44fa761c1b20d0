#include "cli/commands.h"
#include "cli/options.h"
#include "process/follow.h"
#include "process/passthrough.h"

#include <stdlib.h>

static struct {
    const char *pattern;
    const char *follow_path;
    bool pty;
    bool pass_through;
} options;

static const struct usage usage = {
    .command = "wrap",
    .operands = "COMMAND [ARGUMENT...]",
    .about =
        "Runs COMMAND, finds the training steps in its output, and adds each step's energy to\n"
        "its line. The total follows on stderr, and the exit status is COMMAND's.\n"
        "With --follow and no COMMAND, measures a job that is already running, until Ctrl-C.",
    .examples = "joules wrap --output run.jsonl python train.py\n"
                "# Energy per sample, in batches of 64\n"
                "joules wrap --units-per-step 64 --unit sample python train.py\n"
                "# A log with a format of its own\n"
                "joules wrap --step-pattern 'update (\\d+)' python train.py\n"
                "# A job that is already running\n"
                "joules wrap --follow train.log",
    .options =
        (const struct cli_option[]){
            {'f', "follow", "FILE", "take the steps from a growing log, and intercept nothing",
             .string = &options.follow_path},
            {0, "pty", NULL, "give COMMAND a pseudo-terminal even if we have no terminal",
             .flag = &options.pty},
            STEP_PATTERN_OPTION(&options.pattern),
            {0, "units-per-step", "N", "the work in each step, such as the batch size",
             .setting = "step_units"},
            RUN_UNITS_OPTION,
            UNIT_OPTION(NULL),
            /* matcha's flag for what always happens here. */
            {'p', "pass-through", NULL, NULL, .flag = &options.pass_through},
            {0},
        },
    .shared = SHARED_ALL | SHARED_EXPORT | SHARED_RANKS | SHARED_PID,
    .options_first = true,
};

static int wrap(struct arguments *arguments)
{
    if (arguments->pid && !options.follow_path)
        return usage_error(&usage, "--pid needs the job's log to find steps in; add --follow FILE, "
                                   "or use 'joules run --pid'");
    if (!arguments->operands[0] && !options.follow_path)
        return usage_error(&usage, "no command to run, and no log to --follow");
    if (options.follow_path && !options.follow_path[0])
        return usage_error(&usage, "--follow needs a file name");
    if (options.follow_path && options.pty)
        return usage_error(&usage, "--pty intercepts the output and --follow does not; choose one");
    struct step_accounting *accounting = accounting_new(options.pattern);
    if (!accounting && options.pattern)
        return STATUS_USAGE;

    job_watch_lightly(arguments);
    arguments->export.has_steps = true;
    setenv("PYTHONUNBUFFERED", "1", 1);
    const char *log = options.follow_path;
    enum passthrough_mode mode = options.pty ? PASS_THROUGH_PTY : PASS_AS_THEY_ARE;
    struct job *job;
    struct job_ending ending = {0};
    if (!job_init(&job, arguments, log ? 0 : JOB_MAY_RUN_UNMEASURED) || !accounting ||
        !(log ? follow_run(job, accounting, log)
              : passthrough_run(job, accounting, mode, &ending))) {
        accounting_free(accounting);
        return job_give_up(job);
    }
    struct text remarks = {0};
    if (job_child(job)->exec_error == 0)
        accounting_report(accounting, &remarks);
    ending.remarks = text_string(&remarks);
    int status = job_finish(job, ending);
    text_free(&remarks);
    accounting_free(accounting);
    return status;
}

int command_wrap(int argc, char **argv)
{
    return options_run(&usage, argc, argv, wrap);
}
