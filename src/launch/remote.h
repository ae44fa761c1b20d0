/* Recognising a command that starts its work on other machines, where our sensors are not. */
#ifndef JOULES_LAUNCH_REMOTE_H
#define JOULES_LAUNCH_REMOTE_H

#include "base/text.h"

/*
 * The least number of nodes that the command involves, with a warning if it may involve others.
 * A script can use every node that is allocated, so those count.
 */
long remote_nodes(char *const *argv, long allocated_nodes, struct text *warnings);

#endif
