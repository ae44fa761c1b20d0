/* The subcommands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef JOULES_CLI_COMMANDS_H
#define JOULES_CLI_COMMANDS_H

#include <stddef.h>

int command_run(int argc, char **argv);
int command_wrap(int argc, char **argv);
int command_steps(int argc, char **argv);
int command_monitor(int argc, char **argv);
int command_record(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_proxy(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_report(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_doctor(int argc, char **argv);

/* The main() of each tool that joules stands in for. */
int matcha_main(int argc, char **argv);
int timemory_main(int argc, char **argv);

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
};

/* Ends with {0}. */
extern const struct command all_commands[];

/* Runs the command's --help, which goes to help_printer. */
static inline int command_describe(const struct command *command)
{
    return command->run(2, (char *[]){(char *)command->name, "--help", NULL});
}

int command_completion(const struct command *all, int argc, char **argv);
int command_manual(const struct command *all, int argc, char **argv);

/* What to install, if this build cannot read records; or NULL. */
const char *report_missing(void);

#endif
