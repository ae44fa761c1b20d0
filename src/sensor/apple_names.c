#include "sensor/apple_names.h"

#include <string.h>

enum { SPELLING_LIMIT = 4 };

/* Whole names, in which # is a number and * is anything. */
static const struct {
    struct apple_role role;
    const char *spellings[SPELLING_LIMIT];
} names[] = {
    {{APPLE_CPU, 0}, {"CPU Energy"}},
    {{APPLE_CPU, 1}, {"*CPU Energy"}},
    {{APPLE_GPU, 0}, {"GPU Energy"}},
    {{APPLE_GPU, 1}, {"GPU"}},
    {{APPLE_GPU, 2}, {"GPU#"}},
    {{APPLE_GPU, 3}, {"GPU#_#"}},
    {{APPLE_ANE, 0}, {"ANE"}},
    {{APPLE_ANE, 1}, {"ANE#"}},
    {{APPLE_ANE, 2}, {"ANE#_#"}},
    {{APPLE_DRAM, 0}, {"DRAM"}},
    {{APPLE_DRAM, 1}, {"DRAM#"}},
    {{APPLE_DRAM, 2}, {"DRAM#_#"}},
    /* The M5 calls its slower cores M. */
    {{APPLE_E_CLUSTER, 0}, {"ECPU", "EACC_CPU", "EACC#_CPU", "MCPU#"}},
    {{APPLE_P_CLUSTER, 0}, {"PCPU", "PACC_CPU", "PACC#_CPU"}},
    {{APPLE_E_CORE, 0}, {"ECPU#", "EACC_CPU#", "EACC#_CPU#", "MCPU#_#"}},
    {{APPLE_P_CORE, 0}, {"PCPU#", "PACC_CPU#", "PACC#_CPU#", "PACC_#"}},
    {{APPLE_E_MANAGER, 0}, {"ECPM", "EACC_CPM", "EACC#_CPM", "MCPM#"}},
    {{APPLE_P_MANAGER, 0}, {"PCPM", "PACC_CPM", "PACC#_CPM"}},
    {{APPLE_GPU_SRAM, 0}, {"GPU SRAM"}},
    {{APPLE_GPU_SRAM, 1}, {"GPU SRAM#"}},
    {{APPLE_GPU_SRAM, 2}, {"GPU SRAM#_#"}},
};

/* What follows `pattern` at the start of `name`; NULL if it is not there. */
static const char *after(const char *name, const char *pattern)
{
    for (; *pattern; pattern++) {
        size_t length = *pattern == '#' ? strspn(name, "0123456789") : *name == *pattern;
        if (length == 0)
            return NULL;
        name += length;
    }
    return name;
}

static bool matches(const char *name, const char *pattern)
{
    if (*pattern == '*' && strlen(name) >= strlen(++pattern))
        name += strlen(name) - strlen(pattern);
    const char *rest = after(name, pattern);
    return rest && !*rest;
}

bool apple_role_of(const char *name, struct apple_role *role)
{
    /* An Ultra's dies each have all the names. A die is finer than the chip. */
    const char *on_die = after(name, "DIE_#_");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        for (size_t j = 0; j < SPELLING_LIMIT && names[i].spellings[j]; j++)
            if (matches(on_die ? on_die : name, names[i].spellings[j])) {
                *role = (struct apple_role){names[i].role.block,
                                            2 * names[i].role.rank + (on_die != NULL)};
                return true;
            }
    return false;
}
