/*
 * Figures as people read them. Each is returned by value, so `figure(...).text` lasts until the end
 * of the statement. One that is unknown is "".
 */
#ifndef JOULES_RENDER_FIGURE_H
#define JOULES_RENDER_FIGURE_H

#include "base/text.h"

#define J_PER_WH 3600.0

struct figure {
    char text[64];
};

/* The decimals that give a value this many significant digits, but no fewer than `least`. */
int figure_decimals(double value, int digits, int least);

/* With these decimals. The unit follows as it is given, so it may begin with a space. */
struct figure figure_fixed(double value, int decimals, const char *unit);

/* Four digits at least: "364722 J", "12.35 s" or "0.001200 J". With no unit, a count stays whole.
 */
struct figure figure(double value, const char *unit);

/* Four digits and a prefix: "364.7 kJ". Mass stops at kg. */
struct figure figure_prefixed(double value, const char *unit);

/* With the decimals and the prefix that suit `scale`, so that a spread lines up with its mean. */
struct figure figure_beside(double value, double scale, const char *unit);

/* Whole, in groups of three digits: "12,345". */
struct figure figure_count(double value);

/* "35 ms", "12.3 s" or "2 h 5 min". */
struct figure figure_duration(double time_s);

/* "12.3%" for 0.123. A change has its sign. */
struct figure figure_share(double share);
struct figure figure_change(double share);

/* Rounds a bound up to these decimals, so that it never reads as smaller than it is. */
double bound_rounded(double bound, int decimals);

/* Two digits: "+/-1.3 J". The unit is as for figure_fixed(). */
struct figure figure_bound(double bound, const char *unit);

/* The figure, or "-" if it is unknown. */
struct figure figure_or_dash(struct figure known);

/* Adds " key:value" to a line of fields, unless the value is unknown. */
void figure_add_field(struct text *out, const char *key, double value, int decimals,
                      const char *unit);

#endif
