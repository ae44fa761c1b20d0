#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "joules.h"
#include "process/child.h"
#include "process/settings_guard.h"
#include "process/system.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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
 * The next file opened would take a closed stream's number, and then our messages. The placeholder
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

/* Under another tool's name, we take on that tool's flags, streams and formats. */
static int run_by_name(int argc, char **argv)
{
    static const struct command tools[] = {
        {"matcha", matcha_main}, {"timemory-nvml", timemory_main}, {0}};
    if (argv[0] && strcmp(argv[0], GUARD_NAME) == 0)
        return guard_main();
    for (const struct command *tool = tools; argv[0] && tool->name; tool++)
        if (strcmp(base_name(argv[0]), tool->name) == 0) {
            program_name = tool->name;
            return tool->run(argc, argv);
        }
    return dispatch(argc - 1, argv + 1);
}

static bool parent_is_shell(void)
{
    static const char *const shells[] = {"bash", "dash", "zsh",  "ksh",  "ksh93",   "mksh",
                                         "sh",   "csh",  "tcsh", "fish", "busybox", NULL};
    char path[PATH_MAX] = {0};
    if (!parent_executable(path))
        return false;
    for (const char *const *shell = shells; *shell; shell++)
        if (strcmp(base_name(path), *shell) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    int status = run_by_name(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write to standard output: %s", strerror(errno));
        status = STATUS_FAILED;
    }
    /*
     * A shell abandons a loop only if Ctrl-C killed its command, and shows 130 either way. Other
     * parents tell the two endings apart, and get the plain status.
     */
    if (status == STATUS_CTRL_C && parent_is_shell()) {
        raise(SIGINT);
        signals_deliver(SIGINT);
    }
    /* A hung driver could hold exit handlers up, and with our signals blocked nothing would end us.
     */
    if (signals_are_open())
        _exit(status);
    return status;
}
