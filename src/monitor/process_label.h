/* Who runs a process that a driver lists, and what it is. */
#ifndef JOULES_MONITOR_PROCESS_LABEL_H
#define JOULES_MONITOR_PROCESS_LABEL_H

#include "joules.h"

/* Each is any bytes, and empty if unknown. */
struct process_label {
    char user[33];
    char command[512]; /* Fit to show, as in inspect_public_arguments(), and cut to this length. */
};

struct process_label process_label(const joules_process *process);

#endif
