/* Recognising a command that starts its work on other machines, where our sensors are not. */
#ifndef JOULES_CLI_REMOTE_H
#define JOULES_CLI_REMOTE_H

#include "base/text.h"

/* Adds a warning if the command does. */
void remote_add_warning(struct text *out, char *const *argv);

#endif
