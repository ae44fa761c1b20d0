/* Text and figures as HTML. */
#ifndef JOULES_RENDER_PAGE_MARKUP_H
#define JOULES_RENDER_PAGE_MARKUP_H

#include "render/table.h"

/*
 * Adds `format`, which is markup, with each of these replaced by the next argument:
 *
 *   %s  a string as text, cut if very long     %m  a string that is markup already
 *   %z  a size_t
 *
 * and, for a double, which shows as a dash if it is NaN:
 *
 *   %n  a whole number     %g  four digits     %p  a share, in percent     %t  seconds
 *   %J  %W  %h (Wh)  %G (grams)  with a prefix such as k                   %d  a Unix time
 *   %b  a bar for a share of its cell      %e  a bound as a share, rounded up
 */
void markup(struct text *out, const char *format, ...);

/* Likewise, as cells of columns that take markup. Tabs in `format` divide them. */
void markup_cells(struct table *table, const char *format, ...);

/* Adds JSON for the inside of a script element. */
void markup_json(struct text *out, const struct text *json);

#endif
