/*
 * Finds training steps in a program's output. docs/reference/steps.md describes the evidence.
 *
 * Bytes go in as they are read, and steps come out through a callback. The steps do not depend on
 * how a stream is cut into chunks. Any bytes are acceptable, memory is fixed at creation, and
 * nothing is printed. A scanner belongs to one thread at a time.
 */
#ifndef JOULES_STEPS_SCANNER_H
#define JOULES_STEPS_SCANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Only this much of a line's text is examined. Offsets stay right however long the line is. */
#define STEP_LINE_MAX_BYTES 4096

/* Each stream has its own partial line and offsets; they share the training counter. */
enum step_stream { STEP_STDOUT, STEP_STDERR, STEP_STREAM_COUNT };

/* One finished step. A number that is redrawn, or repeated by other ranks, is reported once. */
struct step_event {
    /* As printed, so it may restart each epoch. */
    int64_t number;
    /*
     * The steps done since the previous event, across skipped numbers and epoch restarts.
     * 0 means that this marker only opens an interval, and that the time before it belongs to no
     * step: it is the first of a run, of a resumed run, or of a counter that replaced another, or
     * it follows an epoch of unknown length.
     */
    int64_t gap;
    /*
     * When the marker arrived: the time of the chunk that held a plain line's last text, or a bar's
     * counter. If the step's lines go on for much of its time, that of the last of them. Never less
     * than the previous event's.
     */
    int64_t time_ns;
    enum step_stream stream;
    /* A progress bar, or any text that is redrawn in place. Leave it intact. */
    bool is_bar;
    /* Held back until later output bore it out, so its line has gone by. Do not annotate it. */
    bool is_late;
    /*
     * No new step: the previous event's step proved to last until now. The gap is 0, so that the
     * next interval starts here.
     */
    bool is_repeat;
    /*
     * Plain lines only: the count of the stream's bytes that precede the line's "\n" or "\r\n",
     * which is where a suffix goes. Unless the event is late, it is raised by the call that feeds
     * the "\n". The offset then lies in that chunk, except when the previous chunk ended with the
     * "\r": a caller that annotates holds back a trailing "\r" or skips that line. A last line
     * with no terminator is raised by step_scanner_finish(), with the stream's length.
     */
    uint64_t line_end_offset;
    /* The line or drawing, without escapes and terminator. Not NUL-terminated, nor always UTF-8. */
    const char *text;
    size_t text_bytes;
};

/* The event and its text last only for the call, which must not call back into the scanner. */
typedef void step_callback(void *context, const struct step_event *event);

struct step_scanner;

/*
 * `pattern` is NULL to detect steps, or a POSIX extended regex that marks them, in which \d, \s, \w
 * and (?: also work. The number is the first digits of its first capture group, or of the whole
 * match if it has no group. docs/reference/steps.md gives the limits on its size.
 * Returns NULL if the pattern is invalid or memory is short, with the cause written to `why`.
 */
struct step_scanner *step_scanner_new(const char *pattern, step_callback *on_step, void *context,
                                      char *why, size_t why_bytes);

/*
 * Replaces detection. The rule gets every line and drawing, and returns true for a step, having set
 * its number and gap. Call this before feeding.
 */
typedef bool step_rule(void *context, struct step_event *event);
void step_scanner_use_rule(struct step_scanner *scanner, step_rule *rule, void *context);

/* NULL is harmless. Reports nothing: call step_scanner_finish() first. */
void step_scanner_free(struct step_scanner *scanner);

/* Scans the next bytes of `stream`, which were read at `time_ns` (any monotonic clock). */
void step_scanner_feed(struct step_scanner *scanner, enum step_stream stream, const void *bytes,
                       size_t size_bytes, int64_t time_ns);

/*
 * Says that the streams have been quiet for a while (50 ms is plenty), so that a drawing with no
 * terminator is whole. A tqdm bar, which closes with "]", does not need this; others otherwise wait
 * for the next redraw, with their time intact. Partial plain lines are left alone. Cheap to repeat.
 */
void step_scanner_idle(struct step_scanner *scanner);

/*
 * Ends both streams: scans their unterminated lines, then reports the best of the counters still
 * held back if none was believed. Feed nothing afterwards.
 */
void step_scanner_finish(struct step_scanner *scanner);

#define STEP_METRIC_NAME_BYTES 64

struct step_metric {
    char name[STEP_METRIC_NAME_BYTES]; /* Of a-z, 0-9 and '_': "train_time_ms". */
    double value;                      /* Finite. */
};

/*
 * Extracts pairs such as loss=2.3, train_time:356ms and {'lr': 1e-4} from an event's text, or a
 * copy of it. Stores the first `capacity` of them and returns how many it stored. It costs more
 * than finding the step did, so call it only for steps that are recorded.
 */
size_t step_metrics(const char *text, size_t text_bytes, struct step_metric *metrics,
                    size_t capacity);

#endif
