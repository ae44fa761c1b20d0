#include "base/enum_names.h"

const char *kind_name(joules_kind kind)
{
    static const char *const names[] = {"gpu", "cpu", "dram", "platform", "npu", "other"};
    return (unsigned)kind < sizeof names / sizeof *names ? names[kind] : NULL;
}

const char *throttle_name(unsigned reason)
{
#define NAME(constant, bit, name)                                                                  \
    if (reason == (constant))                                                                      \
        return name;
    JOULES_THROTTLES(NAME)
#undef NAME
    return NULL;
}
