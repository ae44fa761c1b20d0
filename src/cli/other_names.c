#include "cli/other_names.h"

#include "render/message.h"

#include <string.h>

static const struct tool {
    const char *name;
    compat_main *run;
} tools[] = {{"matcha", matcha_main}, {"timemory-nvml", timemory_main}, {0}};

compat_main *compat_find(const char *argv0)
{
    for (const struct tool *tool = tools; argv0 && tool->name; tool++)
        if (strcmp(base_name(argv0), tool->name) == 0) {
            program_name = tool->name;
            return tool->run;
        }
    return NULL;
}
