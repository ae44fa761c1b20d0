/* What the scanner reports. */
#ifndef JOULES_STEPS_EVENT_H
#define JOULES_STEPS_EVENT_H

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
    int64_t delay_ns; /* How much earlier than that it may have been written. */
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

#endif
