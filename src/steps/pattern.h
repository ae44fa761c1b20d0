/* The user's own description of a step line. */
#ifndef JOULES_STEPS_PATTERN_H
#define JOULES_STEPS_PATTERN_H

#include "steps/scanner.h"

struct pattern;

/* Returns NULL with the cause in `why`. step_scanner_new() gives the syntax. */
struct pattern *pattern_new(const char *source, char *why, size_t why_bytes);

void pattern_free(struct pattern *pattern);

/* Whether the text matches and yields a number, whose offset is then stored. */
bool pattern_find_number(struct pattern *pattern, const char *text, size_t text_bytes,
                         size_t *number_at);

#endif
