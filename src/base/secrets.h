/*
 * Copies commands and labels with each password, token and key replaced by SECRET_MASK. A secret is
 * known by its name, by its place in a URL, or by its issuer's prefix. Masking twice changes
 * nothing, and the time taken is linear.
 */
#ifndef JOULES_BASE_SECRETS_H
#define JOULES_BASE_SECRETS_H

#include "base/text.h"

#define SECRET_MASK "***"

/* A line for a shell, or any other text. */
void secrets_add_line(struct text *out, const char *line);

/* One of a program's arguments, which may be a line itself. `before` is the previous one, or "". */
void secrets_add_argument(struct text *out, const char *before, const char *argument);

/* The value of a label or a parameter. */
void secrets_add_value(struct text *out, const char *name, const char *value);

#endif
