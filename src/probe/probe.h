/* `joules doctor --probe`: measures how this machine's sensors behave. */
#ifndef JOULES_PROBE_PROBE_H
#define JOULES_PROBE_PROBE_H

#include "base/text.h"
#include "process/arguments.h"

struct probe_options {
    int64_t duration_ns;   /* For each GPU. */
    const char *save_path; /* May be NULL. */
    bool json;
};

/* The operands are the load's command, if any. Adds the report to `out`; returns the exit status.
 */
int probe_machine(const struct probe_options *options, const struct arguments *arguments,
                  struct text *out);

#endif
