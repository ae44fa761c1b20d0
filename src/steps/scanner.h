/*
 * Finds training steps in a program's output. docs/reference/steps.md describes the evidence.
 *
 * Bytes go in as they are read, and steps come out through a callback. The steps do not depend on
 * how a stream is cut into chunks. Any bytes are acceptable, memory is fixed at creation, and
 * nothing is printed. A scanner belongs to one thread at a time.
 */
#ifndef JOULES_STEPS_SCANNER_H
#define JOULES_STEPS_SCANNER_H

#include "steps/event.h"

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

/* Says how long the bytes of the following feeds may have waited to be read. It begins as 0. */
void step_scanner_set_delay(struct step_scanner *scanner, int64_t delay_ns);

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
