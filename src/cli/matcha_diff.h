/* `matcha diff`, which gets its own name as argv[0]. It needs jansson, so it has a file apart. */
#ifndef JOULES_CLI_MATCHA_DIFF_H
#define JOULES_CLI_MATCHA_DIFF_H

#include "base/text.h"
#include "cli/options.h"

int matcha_diff(int argc, char **argv);

#endif
