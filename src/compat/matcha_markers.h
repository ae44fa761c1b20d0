/* matcha's step markers: fixed forms, each believed at once. docs/reference/drop-ins.md lists them.
 */
#ifndef JOULES_COMPAT_MATCHA_MARKERS_H
#define JOULES_COMPAT_MATCHA_MARKERS_H

#include "steps/scanner.h"

/* The latest marker. Zeroed, there has been none. */
struct markers {
    bool any;
    int64_t number;
    int64_t time_ns;
    int64_t interval_ns;
    uint64_t words_hash;
};

/* `context` is a struct markers. */
step_rule matcha_find_marker;

#endif
