/* `matcha diff`: two runs and their difference, or a sweep with the best of each row starred. */
#ifndef JOULES_COMPAT_MATCHA_DIFF_H
#define JOULES_COMPAT_MATCHA_DIFF_H

#include <stdbool.h>
#include <stddef.h>

/* For two files or more. On failure it has said why. */
bool matcha_diff_print(char *const *paths, size_t count);

#endif
