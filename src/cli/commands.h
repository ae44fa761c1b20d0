/* The subcommands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef JOULES_CLI_COMMANDS_H
#define JOULES_CLI_COMMANDS_H

int command_run(int argc, char **argv);
int command_wrap(int argc, char **argv);
int command_steps(int argc, char **argv);
int command_monitor(int argc, char **argv);
int command_record(int argc, char **argv);
int command_doctor(int argc, char **argv);

#endif
