/* Under another tool's name, the binary takes on that tool's flags, streams and formats. */
#ifndef JOULES_CLI_OTHER_NAMES_H
#define JOULES_CLI_OTHER_NAMES_H

typedef int compat_main(int argc, char **argv);

/* The main() of the tool that `argv0` names, which then also signs our messages; or NULL. */
compat_main *compat_find(const char *argv0);

int matcha_main(int argc, char **argv);
int timemory_main(int argc, char **argv);

#endif
