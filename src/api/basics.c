/* The public calls that need no meter or machine. */
#include "base/enum_names.h"
#include "meter/results.h"

const char *joules_version(void)
{
    return JOULES_VERSION;
}

int64_t joules_now_ns(void)
{
    return system_clock.now_ns();
}

const char *joules_kind_name(joules_kind kind)
{
    return kind_name(kind);
}

const char *joules_throttle_name(unsigned reason)
{
    return throttle_name(reason);
}

const char *joules_cause_text(const char *cause)
{
    return cause_text(cause);
}
