/* An append-only list of things to tell the user. Lock-free; a zeroed one is empty. */
#ifndef JOULES_BASE_NOTICES_H
#define JOULES_BASE_NOTICES_H

#include "joules.h"

struct notices {
    struct notice_node *_Atomic first;
};

/*
 * `sensor` and `code` must outlive the list; the fix is copied. A note only explains why a sensor
 * is not in use, whereas a warning is always shown.
 */
__attribute__((format(printf, 5, 6))) void notices_note(struct notices *list, const char *sensor,
                                                        const char *code, const char *fix,
                                                        const char *format, ...);
__attribute__((format(printf, 5, 6))) void notices_warn(struct notices *list, const char *sensor,
                                                        const char *code, const char *fix,
                                                        const char *format, ...);

/* NULL past the end. */
const joules_notice *notices_at(struct notices *list, size_t index);

/* Moves every notice to the end of `to`. No other thread may be using `from`. */
void notices_move(struct notices *to, struct notices *from);

void notices_free(struct notices *list);

#endif
