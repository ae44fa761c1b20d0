/* joules manual: the option tables as man pages. */
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "record/output.h"
#include "render/message.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command *commands;

static struct text page;

static void add_escaped(const char *string)
{
    for (; *string; string++) {
        bool starts_line = page.length > 0 && page.bytes[page.length - 1] == '\n';
        if (starts_line && *string == '.')
            text_add(&page, "\\&");
        const char *escape = *string == '-'    ? "\\-"
                             : *string == '\\' ? "\\e"
                             : *string == '\'' ? "\\(aq"
                                               : NULL;
        text_add_bytes(&page, escape ? escape : string, escape ? strlen(escape) : 1);
    }
}

static void add_line(const char *markup, const char *string)
{
    text_add(&page, markup);
    add_escaped(string);
    text_add(&page, "\n");
}

static void begin_page(const char *name, const char *purpose)
{
    text_clear(&page);
    text_printf(&page, ".TH %s 1 \"\" \"joules %s\"\n.SH NAME\n%s", name, JOULES_VERSION, name);
    add_line(" \\- ", purpose);
}

static void add_command(const struct usage *usage, const struct cli_option *options)
{
    text_printf(&page, ".SH SYNOPSIS\n.B joules %s\n", usage->command);
    add_line(usage->operands ? "[OPTION...] " : "[OPTION...]",
             usage->operands ? usage->operands : "");
    add_line(".SH DESCRIPTION\n", usage->about);
    text_add(&page, ".SH OPTIONS\n");
    for (const struct cli_option *row = options; row->name; row++) {
        if (!row->help)
            continue;
        text_add(&page, ".TP\n\\fB");
        if (row->letter)
            text_printf(&page, "\\-%c, ", row->letter);
        text_add(&page, "\\-\\-");
        add_escaped(row->name);
        add_line(row->value_name ? "\\fR " : "\\fR", row->value_name ? row->value_name : "");
        add_line("", row->help);
    }
    if (usage->takes_environment)
        add_line(".SH ENVIRONMENT\n", help_on_environment);
    if (usage->examples) {
        add_line(".SH EXAMPLES\n.nf\n", usage->examples);
        text_add(&page, ".fi\n");
    }
    text_add(&page, ".SH SEE ALSO\n.BR joules (1)\n");
}

static void add_overview(void)
{
    text_add(&page, ".SH SYNOPSIS\n.B joules\nCOMMAND [OPTION...] [ARGUMENT...]\n.SH COMMANDS\n");
    for (const struct command *command = commands; command->name; command++) {
        text_printf(&page, ".TP\n.BR joules\\-%s (1)\n", command->name);
        add_line("", command->help);
    }
}

static int write_page(int fd, const void *context)
{
    return output_write(fd, context);
}

static bool save_page(const char *directory, const char *name)
{
    struct text path = {0};
    text_printf(&path, "%s/%s.1", directory, name);
    int error = path.failed ? ENOMEM : output_make_directories(path.bytes);
    if (!error)
        error = output_replace(path.bytes, 0644, write_page, &page);
    if (error)
        say("cannot write '%s': %s", text_string(&path), strerror(error));
    text_free(&path);
    return !error;
}

static const struct usage usage = {
    .command = "manual",
    .operands = "DIRECTORY",
    .about = "Writes joules.1, and a man page for each command, into DIRECTORY.\n"
             "Installing joules does this too.",
    .examples = "joules manual ~/.local/share/man/man1",
};

static int write_manual(struct arguments *arguments)
{
    const char *directory = arguments->operands[0];
    if (!directory || !*directory || arguments->operands[1])
        return usage_error(&usage, "give one directory");
    begin_page("joules", "measure the energy of GPU and CPU workloads");
    add_overview();
    bool saved = save_page(directory, "joules");

    help_printer = add_command;
    for (const struct command *command = commands; saved && command->name; command++) {
        char name[64];
        snprintf(name, sizeof name, "joules-%s", command->name);
        begin_page(name, command->help);
        command_describe(command);
        saved = save_page(directory, name);
    }
    text_free(&page);
    return saved ? 0 : STATUS_FAILED;
}

int command_manual(const struct command *all, int argc, char **argv)
{
    commands = all;
    return options_run(&usage, argc, argv, write_manual);
}
