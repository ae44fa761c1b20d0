#include "compat/matcha_diff.h"
#include "cli/matcha_diff.h"
#include "cli/report_options.h"
#include "record/read/pool.h"
#include "render/message.h"

static const struct usage usage = {
    .command = "diff",
    .operands = "FILE FILE [FILE...]",
    .about = "Compares recordings made with --output: two side by side, or more as a sweep.",
    .examples = "matcha diff fp32.jsonl bf16.jsonl\n"
                "matcha diff sweep/*.jsonl\n",
};

static int diff(struct arguments *arguments)
{
    size_t count = 0;
    while (arguments->operands[count])
        count++;
    if (count == 0)
        return usage_error(&usage, "no files to compare");
    if (count == 1) {
        say("diff needs at least 2 files; 'joules report' summarises one");
        return STATUS_FAILED;
    }
    return matcha_diff_print(arguments->operands, count) ? 0 : STATUS_FAILED;
}

int matcha_diff(int argc, char **argv)
{
    pool_set_handler(exit_out_of_memory);
    return options_run(&usage, argc, argv, diff);
}
