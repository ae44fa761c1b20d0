/*
 * Turns a program's output into measured steps.
 *
 * The interval from one marker to the next belongs to the later one, because a program logs a step
 * after doing it. Markers that come together say nothing about the time between them, so a burst
 * ends one interval, at its last marker. All calls come from one thread, and all times from the
 * meter's clock.
 */
#ifndef JOULES_STEPS_ACCOUNTING_H
#define JOULES_STEPS_ACCOUNTING_H

#include "base/text.h"
#include "joules.h"
#include "steps/scanner.h"

#define ACCOUNTING_NO_HOLD UINT64_MAX

/* The marker that ends an interval. */
struct step_marker {
    int64_t number;
    enum step_stream stream;
    uint64_t line_end_offset;
};

struct step_display {
    /* Gets each figure as " energy:...". NULL if figures go only to the record. */
    void (*show)(void *context, const struct step_marker *marker, const char *suffix);
    void *context;
    /* A figure is added to its step's line, so it is shown only while that line is held back. */
    bool holds_lines;
    const char *burst_fix; /* What to do about a command that buffers its output. */
    struct text *messages; /* Gets the advice on bursts; NULL for none. */
};

/* Told of each measured interval. Either callback may be NULL. */
struct step_listener {
    void (*metric)(void *context, const char *name, double value); /* As soon as it has ended. */
    void (*step)(void *context, joules_window *settled, int64_t number, int64_t gap);
    void *context;
};

struct step_accounting;

/* `pattern` is as for step_scanner_new(). On failure it has said why. */
struct step_accounting *accounting_new(const char *pattern);
void accounting_free(struct step_accounting *accounting);

/* Finds steps by a rule. A line that is overdue then gets a provisional figure, not none. */
void accounting_use_rule(struct step_accounting *accounting, step_rule *rule, void *context);

void accounting_start(struct step_accounting *accounting, joules_meter *meter,
                      struct step_display display, struct step_listener listener);

/*
 * Scans bytes that were read just now. They may have waited since `written_after_ns`, which widens
 * the bounds of the steps that they begin and end.
 */
void accounting_feed(struct step_accounting *accounting, enum step_stream stream, const char *bytes,
                     size_t length, int64_t written_after_ns);

/* Says that the output is being left unread, so that the next burst is not the program's fault. */
void accounting_note_backlog(struct step_accounting *accounting);

/* Ends intervals and shows settled figures. Returns when it is next needed. */
int64_t accounting_update(struct step_accounting *accounting);

/* The end of the first line of `stream` that waits for its figure, or ACCOUNTING_NO_HOLD. */
uint64_t accounting_first_hold(struct step_accounting *accounting, enum step_stream stream);

/* Lets that line go on without its figure. */
void accounting_drop_first_hold(struct step_accounting *accounting, enum step_stream stream);

/* Ends the last interval. Call it before the meter stops; later bytes are ignored. */
void accounting_finish(struct step_accounting *accounting);

/* Once the meter has stopped: adds lines on costly steps, or on why there were no steps. */
void accounting_report(struct step_accounting *accounting, struct text *out);

#endif
