/* joules completion: the option tables as a script for each shell. */
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"

#include <stdio.h>
#include <string.h>

static const struct command *commands;

static bool takes_file(const struct cli_option *row)
{
    return row->value_name && (strstr(row->value_name, "FILE") || strstr(row->value_name, "PATH") ||
                               strstr(row->value_name, "DIR"));
}

/* For use between single quotes, with a backslash before each of `special`. */
static void print_quoted(const char *string, const char *special)
{
    for (; *string; string++)
        if (*string == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *string) ? "\\" : "", *string);
}

/* ---- bash ---- */

static void begin_bash(void)
{
    fputs("_joules() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} commands='",
          stdout);
    for (const struct command *command = commands; command->name; command++)
        printf("%s ", command->name);
    puts("' flags= valued= runs= before= i\n"
         "    if ((COMP_CWORD == 1)); then\n"
         "        COMPREPLY=($(compgen -W \"$commands\" -- \"$word\"))\n"
         "        return\n"
         "    fi\n"
         "    case ${COMP_WORDS[1]} in");
}

static void add_bash(const struct usage *usage, const struct cli_option *options)
{
    printf("    %s)\n        runs=%s flags='", usage->command, usage->options_first ? "1" : "");
    for (const struct cli_option *row = options; row->name; row++)
        if (row->help)
            printf("--%s ", row->name);
    fputs("'\n        valued='", stdout);
    for (const struct cli_option *row = options; row->name; row++) {
        if (!row->value_name)
            continue;
        const char *offer = row->choices ? row->choices : takes_file(row) ? "FILE" : "";
        printf("|--%s=%s", row->name, offer);
        if (row->letter)
            printf("|-%c=%s", row->letter, offer);
    }
    puts("|' ;;");
}

/* bash splits words at '=' and ':', so those glue a value to what went before. */
static const char bash_end[] =
    "    esac\n"
    "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
    "        if [[ ${COMP_WORDS[i]} == [=:] ]]; then before=${before:-${COMP_WORDS[i-1]}}\n"
    "        elif [[ $before ]]; then before=\n"
    "        elif [[ $valued == *\"|${COMP_WORDS[i]}=\"* ]]; then before=${COMP_WORDS[i]}\n"
    "        elif [[ $runs && ${COMP_WORDS[i]} != -* ]]; then compopt -o default; return\n"
    "        fi\n"
    "    done\n"
    "    if [[ $before ]]; then\n"
    "        [[ $valued == *\"|$before=\"* ]] || return\n"
    "        valued=${valued#*\"|$before=\"} valued=${valued%%|*} word=${word#=}\n"
    "        if [[ $valued == FILE ]]; then compopt -o default\n"
    "        else COMPREPLY=($(compgen -W \"$valued\" -- \"$word\")); fi\n"
    "    elif [[ $word == -* ]]; then COMPREPLY=($(compgen -W \"$flags\" -- \"$word\"))\n"
    "    elif [[ $runs && $word != */* ]]; then COMPREPLY=($(compgen -c -- \"$word\"))\n"
    "    else compopt -o default\n"
    "    fi\n"
    "}\n"
    "complete -F _joules joules\n";

/* ---- zsh ---- */

static void begin_zsh(void)
{
    puts("#compdef joules\n"
         "_joules() {\n"
         "    local -a subcommands=(");
    for (const struct command *command = commands; command->name; command++) {
        printf("        '%s:", command->name);
        print_quoted(command->help, "");
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)); then\n"
         "        _describe command subcommands\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
}

static void add_zsh(const struct usage *usage, const struct cli_option *options)
{
    printf("    %s) _arguments -S %s\\\n", usage->command, usage->options_first ? "-A '-*' " : "");
    for (const struct cli_option *row = options; row->name; row++) {
        if (!row->help)
            continue;
        const char *joint = row->value_name ? "=" : "";
        if (row->letter)
            printf("        '*'{-%c%s,--%s%s}'[", row->letter, *joint ? "+" : "", row->name, joint);
        else
            printf("        '*--%s%s[", row->name, joint);
        print_quoted(row->help, "[]\\");
        putchar(']');
        if (row->choices)
            printf(":value:(%s)", row->choices);
        else if (row->value_name)
            printf(":value:%s", takes_file(row) ? "_files" : " ");
        puts("' \\");
    }
    printf("        %s ;;\n", usage->options_first ? "'*::command:_normal'"
                              : usage->operands    ? "'*:file:_files'"
                                                   : "");
}

/* The script works both from a directory of $fpath and when it is sourced. */
static const char zsh_end[] =
    "    esac\n"
    "}\n"
    "if [[ $funcstack[1] == _joules ]]; then _joules \"$@\"; else compdef _joules joules; fi\n";

/* ---- fish ---- */

static void begin_fish(void)
{
    puts("function __joules_is\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = \"$argv[1]\"\n"
         "end");
    for (const struct command *command = commands; command->name; command++) {
        printf("complete -c joules -f -n __joules_is -a %s -d '", command->name);
        print_quoted(command->help, "\\");
        puts("'");
    }
}

static void add_fish(const struct usage *usage, const struct cli_option *options)
{
    for (const struct cli_option *row = options; row->name; row++) {
        if (!row->help)
            continue;
        printf("complete -c joules -n '__joules_is %s' -l %s", usage->command, row->name);
        if (row->letter)
            printf(" -s %c", row->letter);
        if (row->value_name)
            fputs(takes_file(row) ? " -r" : " -x", stdout);
        if (row->choices)
            printf(" -a '%s'", row->choices);
        fputs(" -d '", stdout);
        print_quoted(row->help, "\\");
        puts("'");
    }
}

/* ---- The command ---- */

static const struct completion_script {
    const char *name;
    void (*begin)(void);
    help_style *add;
    const char *end;
} shells[] = {
    {"bash", begin_bash, add_bash, bash_end},
    {"zsh", begin_zsh, add_zsh, zsh_end},
    {"fish", begin_fish, add_fish, ""},
};

static const struct usage usage = {
    .command = "completion",
    .operands = "bash|zsh|fish",
    .about = "Prints the script that completes joules's commands and options in a shell.\n"
             "Installing joules puts each where its shell looks, under the same prefix.",
    .examples = "# In ~/.bashrc, or with zsh in ~/.zshrc after compinit\n"
                "source <(joules completion bash)\n"
                "joules completion fish > ~/.config/fish/completions/joules.fish",
};

static int print_script(struct arguments *arguments)
{
    const char *name = arguments->operands[0];
    for (size_t i = 0; name && !arguments->operands[1] && i < sizeof shells / sizeof *shells; i++) {
        if (strcmp(name, shells[i].name) != 0)
            continue;
        shells[i].begin();
        help_printer = shells[i].add;
        for (const struct command *command = commands; command->name; command++)
            command_describe(command);
        fputs(shells[i].end, stdout);
        return 0;
    }
    return usage_error(&usage, "name one shell: bash, zsh or fish");
}

int command_completion(const struct command *all, int argc, char **argv)
{
    commands = all;
    return options_run(&usage, argc, argv, print_script);
}
