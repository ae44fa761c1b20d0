#include "process/settings_guard.h"

#include "base/array.h"
#include "base/duration.h"
#include "base/os.h"
#include "base/status.h"
#include "process/system.h"
#include "render/message.h"
#include "sensor/relay_call.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Long enough for a relay to be restarted. */
#define RESTORE_PATIENCE_NS (5 * NS_PER_S)
#define RESTORE_PAUSE_NS (50 * NS_PER_MS)
/* A relay may still be carrying out the owner's last request. */
#define RELAY_DELAY_NS (300 * NS_PER_MS)

enum { OWNER_CHECK_MS = 100, HAND_OVER_MS = 10000 };

/* ---- Notes ---- */

static bool add_note(struct settings_guard *guard, const struct setting_note *note)
{
    if (!ARRAY_RESERVE(guard->notes, guard->capacity, guard->count + 1))
        return false;
    guard->notes[guard->count++] = *note;
    return true;
}

static void drop_note(struct settings_guard *guard, int32_t number)
{
    size_t kept = 0;
    for (size_t i = 0; i < guard->count; i++)
        if (guard->notes[i].number != number)
            guard->notes[kept++] = guard->notes[i];
    guard->count = kept;
}

/* The first of a setting's notes holds the value that was found. NULL if there is none. */
static const struct setting_note *first_note(const struct settings_guard *guard,
                                             const struct setting_note *like)
{
    for (size_t i = 0; i < guard->count; i++)
        if (guard->notes[i].control == like->control &&
            strcmp(guard->notes[i].device_id, like->device_id) == 0)
            return &guard->notes[i];
    return NULL;
}

static void send_note(const struct settings_guard *guard, const struct setting_note *note)
{
    if (guard->process.pid != 0)
        write_all(guard->process.socket, (const char *)note, sizeof *note);
}

/* ---- Restoring ---- */

/* The count of devices, if it is not there. */
static size_t find_gpu(joules_machine *machine, const char *id)
{
    size_t index = 0;
    for (const joules_device *device; (device = joules_machine_device(machine, index)); index++)
        if (device->kind == JOULES_KIND_GPU && strcmp(device->id, id) == 0)
            break;
    return index;
}

static void add_failure(struct text *failures, const struct setting_note *note)
{
    message_add(failures, "%s", joules_last_error());
    if (note->control == JOULES_CONTROL_POWER_LIMIT)
        message_add(failures, "set the limit of %s back to %g W yourself", note->device_id,
                    note->previous.low);
    else
        message_add(failures, "put that setting of %s back yourself", note->device_id);
}

/* Tries each setting once. Returns whether any is left that is worth another try. */
static bool try_restoring(struct settings_guard *guard, joules_machine *machine,
                          struct text *failures)
{
    bool worth_retrying = false;
    text_clear(failures);
    for (size_t i = guard->count; i-- > 0;) {
        const struct setting_note *note = &guard->notes[i];
        int error = first_note(guard, note) != note
                        ? 0
                        : joules_control_restore(machine, find_gpu(machine, note->device_id),
                                                 note->control, note->previous);
        worth_retrying |= error && error != JOULES_ELOST;
        if (error) {
            add_failure(failures, note);
        } else {
            send_note(guard, &(struct setting_note){note->number, NOTE_WITHDRAWN});
            memmove(&guard->notes[i], note + 1, (--guard->count - i) * sizeof *note);
        }
    }
    return worth_retrying;
}

bool guard_restore(struct settings_guard *guard, joules_machine *machine)
{
    /* Every setting is restored before any message is printed, since that could block. */
    struct text failures = {0};
    int64_t deadline_ns = joules_now_ns() + RESTORE_PATIENCE_NS;
    while (try_restoring(guard, machine, &failures) && joules_now_ns() < deadline_ns)
        sleep_until_ns(joules_now_ns() + RESTORE_PAUSE_NS);
    message_print(&failures);
    text_free(&failures);
    return guard->count == 0;
}

/* ---- The guard's process ---- */

/* The owner's forked children may keep the socket open, so its own end is looked for too. */
static void take_notes(struct settings_guard *guard, int socket, pid_t owner)
{
    for (;;) {
        bool orphaned = getppid() != owner;
        int ready = poll(&(struct pollfd){socket, POLLIN}, 1, orphaned ? 0 : OWNER_CHECK_MS);
        struct setting_note note = {0};
        if (ready > 0 ? recv(socket, &note, sizeof note, MSG_WAITALL) != sizeof note : orphaned)
            return;
        note.device_id[sizeof note.device_id - 1] = '\0';
        if (ready > 0 && note.control == NOTE_WITHDRAWN)
            drop_note(guard, note.number);
        else if (ready > 0)
            add_note(guard, &note);
    }
}

static void restore_for_owner(struct settings_guard *guard)
{
    /* Notes name a GPU by its identity, and the owner may have seen other GPUs when it began. */
    static const char *const masks[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                        "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"};
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++)
        unsetenv(masks[i]);
    joules_machine *machine;
    if (joules_machine_open(NULL, &machine) != 0) {
        say("cannot restore the GPUs' settings: %s", joules_last_error());
        return;
    }
    struct settings_guard again = {0};
    for (size_t i = 0; relay_named() && i < guard->count; i++)
        add_note(&again, &guard->notes[i]);
    if (guard_restore(guard, machine) && again.count > 0) {
        sleep_until_ns(joules_now_ns() + RELAY_DELAY_NS);
        guard_restore(&again, machine);
    }
    free(again.notes);
    joules_machine_close(machine);
}

static void serve(int socket, void *context)
{
    (void)context;
    /* What ends the owner's process group, or asks all of a job to end, must not end the guard. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    setsid();
    pid_t owner = getppid();
    write_all(socket, "", 1); /* The owner changes nothing before this. */

    struct settings_guard guard = {0};
    take_notes(&guard, socket, owner);
    if (guard.count > 0)
        restore_for_owner(&guard);
    free(guard.notes);
}

int guard_main(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0 || !S_ISSOCK(status.st_mode))
        return STATUS_USAGE;
    /* Whoever reads the job's output waits for every writer to close it. */
    if (fstat(STDERR_FILENO, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
        close(STDERR_FILENO);
        descriptor_reserve();
    }
    process_rename(GUARD_NAME);
    serve(STDIN_FILENO, NULL);
    return 0;
}

/* ---- The owner ---- */

bool guard_start(struct settings_guard *guard)
{
    errno = ECHILD;
    return helper_process_start(&guard->process, GUARD_NAME, serve, NULL) &&
           recv(guard->process.socket, &(char){0}, 1, 0) == 1;
}

int guard_set(struct settings_guard *guard, joules_machine *machine, size_t device,
              joules_control control, joules_range value)
{
    /* A setting has one note at most, so its place can be the note's number. */
    struct setting_note note = {
        (int32_t)device * (JOULES_CONTROL_PERSISTENCE + 1) + (int32_t)control, control, {NAN, NAN}};
    snprintf(note.device_id, sizeof note.device_id, "%s",
             joules_machine_device(machine, device)->id);
    /* Noted first: a change whose answer is lost fails, and may still have been made. */
    if (!first_note(guard, &note)) {
        int error = joules_control_get(machine, device, control, &note.previous);
        if (error && error != JOULES_ENODATA)
            return error;
        if (!add_note(guard, &note))
            return JOULES_ENOMEM;
        send_note(guard, &note);
    }
    return joules_control_set(machine, device, control, value);
}

void guard_hand_over(const struct settings_guard *guard)
{
    if (guard->process.pid != 0 && shutdown(guard->process.socket, SHUT_WR) == 0)
        poll(&(struct pollfd){guard->process.socket, POLLIN}, 1, HAND_OVER_MS);
}

void guard_stop(struct settings_guard *guard)
{
    helper_process_stop(&guard->process);
    free(guard->notes);
    *guard = (struct settings_guard){0};
}
