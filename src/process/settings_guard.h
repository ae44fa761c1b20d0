/*
 * The process that puts devices' settings back if their owner crashes or is killed.
 *
 * Before the owner changes a setting, it sends the guard a note of the old value, and once it has
 * restored that itself, it withdraws the note. The guard sleeps until the owner has gone or has
 * shut the socket, and opens the drivers only if any note is left. `joules bench` forks it. Python
 * cannot safely fork, so joules/_guard.py starts the command under the guard's name.
 */
#ifndef JOULES_PROCESS_SETTINGS_GUARD_H
#define JOULES_PROCESS_SETTINGS_GUARD_H

#include "joules.h"
#include "process/helper_process.h"

#define GUARD_NAME "(limit-guard)"

enum { NOTE_WITHDRAWN = -1 };

/* It crosses the socket as it is. */
struct setting_note {
    int32_t number;  /* The owner's choice. */
    int32_t control; /* A joules_control, or NOTE_WITHDRAWN for the note with that number. */
    joules_range previous;
    char device_id[128];
};

/* A zeroed one has no process and no notes. */
struct settings_guard {
    struct helper_process process;
    struct setting_note *notes;
    size_t count, capacity;
};

/* Call it before any thread starts. Returns false with errno set. */
bool guard_start(struct settings_guard *guard);

/* As joules_control_set() for a GPU, after noting the value that it had before the first change. */
int guard_set(struct settings_guard *guard, joules_machine *machine, size_t device,
              joules_control control, joules_range value);

/* Restores every setting from this process, with patience. Names those that it could not. */
bool guard_restore(struct settings_guard *guard, joules_machine *machine);

/* Has the guard's process restore them now, and waits for it. Safe in a signal handler. */
void guard_hand_over(const struct settings_guard *guard);

/* Leaves the settings as they are. */
void guard_stop(struct settings_guard *guard);

/* The guard as a command, whose standard input is the socket. */
int guard_main(void);

#endif
