/* Reads the user's own description of a step line. */
#ifndef JOULES_STEPS_PATTERN_H
#define JOULES_STEPS_PATTERN_H

#include "steps/matcher.h"

/*
 * Returns a matcher to free(), or NULL with the cause in `why`. step_scanner_new() gives the
 * syntax.
 */
struct matcher *pattern_compile(const char *source, char *why, size_t why_bytes);

#endif
