#include "record/read/kinds.h"

#include "joules.h"

#include <string.h>

enum { GPU = 1U << JOULES_KIND_GPU, PLATFORM = 1U << JOULES_KIND_PLATFORM };

unsigned kinds_named(const char *names)
{
    unsigned kinds = 0;
    for (joules_kind kind = 0; joules_kind_name(kind); kind++)
        kinds |= strcasestr(names, joules_kind_name(kind)) ? 1U << kind : 0;
    return kinds;
}

const char *kinds_text(struct pool *pool, unsigned kinds)
{
    const char *text = "";
    for (joules_kind kind = 0; joules_kind_name(kind); kind++)
        if (kinds & 1U << kind)
            text = pool_printf(pool, "%s%s%s", text, *text ? "," : "", joules_kind_name(kind));
    return text;
}

unsigned kinds_usual(unsigned kinds)
{
    return kinds & GPU ? GPU : kinds;
}

unsigned kinds_apart(unsigned kinds)
{
    return kinds == PLATFORM ? kinds : kinds & ~(unsigned)PLATFORM;
}
