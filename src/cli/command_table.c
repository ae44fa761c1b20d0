#include "cli/commands.h"

#include <stddef.h>

/* These two describe all the others, so they are handed the table. */
static int completion(int argc, char **argv)
{
    return command_completion(all_commands, argc, argv);
}

static int manual(int argc, char **argv)
{
    return command_manual(all_commands, argc, argv);
}

const struct command all_commands[] = {
    {"run", command_run, "total energy of a command"},
    {"wrap", command_wrap, "the same, and energy per step, found in its output or in a log"},
    {"steps", command_steps, "print the steps that wrap would find in a log"},
    {"monitor", command_monitor, "live power, energy and state of each device"},
    {"record", command_record, "the same to a file, as a daemon or around a command"},
    {"serve", command_serve, "metrics for Prometheus, and a relay for users without root"},
    {"proxy", command_proxy, "energy per request and per token, in front of an LLM server"},
    {"bench", command_bench, "compare commands, or power limits, in repeated trials"},
    {"report", command_report, "where the energy in records went, and what it cost"},
    {"diff", command_diff, "compare records, and fail on a regression"},
    {"doctor", command_doctor, "what can be measured here, and the fix for what cannot"},
    {"completion", completion, "print the completion script for bash, zsh or fish"},
    {"manual", manual, "write the man pages"},
    {0},
};
