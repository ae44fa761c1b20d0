/* What joules itself says. It all goes to stderr, and failing to write it changes nothing. */
#ifndef JOULES_RENDER_MESSAGE_H
#define JOULES_RENDER_MESSAGE_H

#include "base/text.h"
#include "joules.h"

/* What messages and help call us: "joules", or the tool that we stand in for. */
extern const char *program_name;

/* Prints "joules: ..." as one line, with control characters escaped. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Adds the line that say() would print. */
__attribute__((format(printf, 2, 3))) void message_add(struct text *out, const char *format, ...);

/* Adds a notice's cause and fix as one line. */
void message_add_notice(struct text *out, const joules_notice *notice);

/* Prints finished lines in one write, so that ranks sharing a stream do not interleave. */
void message_print(const struct text *lines);

/* Writes everything, waiting even if the descriptor is non-blocking. Never raises a signal. */
bool write_all(int fd, const char *bytes, size_t length);

#endif
