#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "cli/other_names.h"
#include "joules.h"
#include "process/system.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_help(FILE *stream)
{
    fputs("usage: joules COMMAND [OPTION...] [ARGUMENT...]\n\n"
          "Measures the energy of GPU and CPU workloads.\n\n"
          "Commands:\n",
          stream);
    for (const struct command *command = all_commands; command->name; command++)
        fprintf(stream, "  %-11s %s\n", command->name, command->help);
    fputs("\nExamples:\n"
          "  joules doctor\n"
          "  joules run python train.py\n"
          "  joules wrap --output run.jsonl python train.py\n"
          "  joules report --html run.html run.jsonl\n"
          "\n'joules COMMAND --help' lists a command's options; 'joules --version' prints the "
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
            descriptor_reserve();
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
    struct guess guess = guess_start(word);
    for (const struct command *command = all_commands; command->name; command++) {
        if (strcmp(word, command->name) == 0)
            return help ? command_describe(command) : command->run(argc, argv);
        guess_consider(&guess, command->name);
    }

    if (word[0] == '-')
        say("unknown option '%s'; options go after the command, as in 'joules run --quiet ...'",
            word);
    else if (guess.best)
        say("unknown command '%s'; did you mean 'joules %s'?", word, guess.best);
    else
        say("unknown command '%s'; see 'joules --help', or measure it with 'joules run %s ...'",
            word, word);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    compat_main *other_tool = compat_find(argv[0]);
    int status = other_tool ? other_tool(argc, argv) : dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write to standard output: %s", strerror(errno));
        return STATUS_FAILED;
    }
    return status;
}
