/*
 * Turns a program's output into measured steps.
 *
 * The interval from one marker to the next belongs to the later one, because a program logs a step
 * after doing it. Markers that come together say nothing about the time between them, so a burst
 * ends one interval, at its last marker. All calls come from one thread.
 */
#ifndef JOULES_STEPS_ACCOUNTING_H
#define JOULES_STEPS_ACCOUNTING_H

#include "base/text.h"
#include "joules.h"
#include "steps/scanner.h"

#define TALLY_NO_HOLD UINT64_MAX

enum { TALLY_SUFFIX_BYTES = 128 };

/* The marker that ends an interval. */
struct tally_mark {
    int64_t number;
    enum step_stream stream;
    uint64_t line_end_offset;
};

struct tally_output {
    /* Gets each figure as " energy:...". NULL if figures go only to the record. */
    void (*show)(void *context, const struct tally_mark *mark, const char *suffix);
    void *context;
    /* Figures go on their own lines, so only those of plain lines that are still held are shown. */
    bool holds_lines;
    const char *burst_fix;
    struct text *messages; /* Gets the advice on bursts; NULL for none. */
};

struct tally;

/* `pattern` is as for step_scanner_new(). On failure it has said why. */
struct tally *tally_new(const char *pattern);
void tally_free(struct tally *tally);

/* Finds steps by a rule. A line that is overdue then gets a provisional figure, not none. */
void tally_use_rule(struct tally *tally, step_rule *rule, void *context);

void tally_start(struct tally *tally, joules_meter *meter, struct tally_output output);

/* Scans bytes that were read just now. */
void tally_feed(struct tally *tally, enum step_stream stream, const char *bytes, size_t length);

/* Says that the output is being left unread, so that the next burst is not the program's fault. */
void tally_note_backlog(struct tally *tally);

/* Ends intervals and shows settled figures. Returns the milliseconds until it is needed again. */
int tally_update(struct tally *tally);

/* The end of the first line of `stream` that waits for its figure, or TALLY_NO_HOLD. */
uint64_t tally_first_hold(struct tally *tally, enum step_stream stream);

/* Lets that line go bare. */
void tally_drop_first_hold(struct tally *tally, enum step_stream stream);

/* Ends the last interval. Call it before the meter stops; later bytes are ignored. */
void tally_finish(struct tally *tally);

/* Once the meter has stopped: adds lines on costly steps, or on why there were no steps. */
void tally_report(struct tally *tally, struct text *out);

#endif
