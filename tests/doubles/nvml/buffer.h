/* The entries of a board's sample buffer, numbered in time order. Numbers may be negative. */
#ifndef NVSIM_BUFFER_H
#define NVSIM_BUFFER_H

#include "model.h"

/* No entry numbered *end or more has appeared by a time, and none is numbered below *first. */
void buffer_range(const struct gpu *gpu, int64_t time_ns, int64_t *first, int64_t *end);

/* When an entry appears, which is also what its stamp stands for. NEVER_NS if it is left out. */
int64_t buffer_entry_ns(const struct gpu *gpu, int64_t entry);

/* `time_ns` is the entry's own. */
double buffer_entry_w(const struct gpu *gpu, int64_t entry, int64_t time_ns);

/* The value of the newest entry at a time, or 0 before a replay's first. */
double buffer_newest_w(const struct gpu *gpu, int64_t time_ns);

#endif
