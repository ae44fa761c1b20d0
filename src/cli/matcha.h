/* The parts of the `matcha` command. Each subcommand gets its own name as argv[0]. */
#ifndef JOULES_CLI_MATCHA_H
#define JOULES_CLI_MATCHA_H

#include "base/text.h"
#include "cli/options.h"

int matcha_run(int argc, char **argv);
int matcha_wrap(int argc, char **argv);
int matcha_monitor(int argc, char **argv);
int matcha_diff(int argc, char **argv);

/* Settings for a `struct usage`: GPUs only, by their physical numbers. */
extern const char *const matcha_defaults[];

/* --gpu is the abbreviation that getopt_long() allows. */
#define MATCHA_GPUS_OPTION                                                                         \
    {                                                                                              \
        0, "gpus", "SPEC", "all (default), or physical numbers such as 2 or 0,1,2; also --gpu",    \
            .setting = "gpus"                                                                      \
    }

/* Applies MATCHA_BACKEND. On failure it has said why. */
bool matcha_choose_backend(joules_config *config);

/* Such as "2x NVIDIA H100 80GB HBM3". */
void matcha_add_gpu_name(struct text *out, const joules_meter *meter);

#endif
