#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "joules.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
} commands[] = {
    {"run", command_run, "total energy of a command"},
    {"wrap", command_wrap, "the same, and energy per step, found in its output or in a log"},
    {"steps", command_steps, "print the steps that wrap would find in a log"},
    {"monitor", command_monitor, "live power, energy and state of each device"},
    {"record", command_record, "the same to a file, as a daemon or around a command"},
    {"doctor", command_doctor, "what can be measured here, and the fix for what cannot"},
    {0},
};

static void print_help(FILE *stream)
{
    fputs("usage: joules COMMAND [OPTION...] [ARGUMENT...]\n\n"
          "Measures the energy of GPU and CPU workloads.\n\n"
          "Commands:\n",
          stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-9s %s\n", command->name, command->help);
    fputs("\n'joules COMMAND --help' lists a command's options; 'joules --version' prints the "
          "version.\n",
          stream);
}

/*
 * The next file opened would take a closed stream's number, and then our messages. The stand-in
 * fails reads and writes as a closed descriptor does, and a child does not inherit it.
 */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

static int dispatch(int argc, char **argv)
{
    if (argc == 0) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    const char *word = argv[0];
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
        printf("joules %s\n", JOULES_VERSION);
        return 0;
    }
    bool help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
    if (help && argc == 1) {
        print_help(stdout);
        return 0;
    }
    if (help)
        word = argv[1];
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(word, command->name) == 0)
            return help ? command->run(2, (char *[]){argv[1], "--help", NULL})
                        : command->run(argc, argv);

    if (word[0] == '-')
        say("unknown option '%s'; options go after the command, as in 'joules run --quiet ...'",
            word);
    else
        say("unknown command '%s'; see 'joules --help', or measure it with 'joules run %s ...'",
            word, word);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write to standard output: %s", strerror(errno));
        return STATUS_FAILED;
    }
    return status;
}
