/*
 * Cuts streams into lines and drawings, strips their escapes, and passes them on to be read.
 *
 * A line ends at "\n". A drawing ends at a "\r" or backspace that no "\n" follows, or at the "]"
 * that closes a tqdm bar. Each of these is decided from the bytes so far, never from where a chunk
 * ends, which is why the steps do not depend on chunks.
 */
#include "steps/scanner.h"

#include "base/ascii.h"
#include "steps/pattern.h"
#include "steps/tracker.h"

#include <stdio.h>
#include <stdlib.h>

enum escape {
    ESCAPE_NONE,
    ESCAPE_OPENED,
    ESCAPE_CONTROL, /* ESC [, until a final byte */
    ESCAPE_STRING,  /* ESC ], until a bell or another escape */
};

struct stream {
    enum step_stream id;
    enum escape escape;
    uint8_t escape_count; /* The number in "ESC [ 3 A". Those of other escapes may wrap. */
    uint8_t lines_up;     /* The cursor was moved up, so this many lines overwrite older ones. */
    bool went_home;       /* The escape just ended was "ESC [ G", which does what a return does. */
    uint64_t fed_bytes;
    struct read_time fed;
    bool has_return; /* The text is ended, by a return that may yet prove part of "\r\n". */
    uint64_t return_offset;
    bool follows_return; /* The text began at a return. */
    bool follows_wipe;   /* It began after blanks rubbed out a bar to make room for a message. */
    size_t text_bytes;
    size_t judged_bytes; /* The text before this was closed drawings. */
    size_t idle_bytes;   /* What `text_bytes` was at the last idle flush. */
    size_t arrival_count;
    /* When each piece of the text came. A piece has at least one byte. */
    struct arrival {
        size_t at;
        struct read_time read;
    } arrivals[STEP_LINE_MAX_BYTES];
    char text[STEP_LINE_MAX_BYTES];
};

struct step_scanner {
    struct matcher *pattern;
    step_rule *rule;
    void *rule_context;
    int64_t delay_ns;
    struct stream streams[STEP_STREAM_COUNT];
    struct line_reader reader;
    struct tracker tracker;
};

/* The user's pattern chooses the number. The line still tells its epoch, rank and total. */
static bool apply_pattern(struct step_scanner *scanner, const char *text, size_t text_bytes,
                          struct line_facts *facts)
{
    size_t number_at;
    const struct line_facts *found = line_reader_read(&scanner->reader, text, text_bytes);
    if (!matcher_find_number(scanner->pattern, text, text_bytes, &number_at)) {
        *facts = *found; /* A loss alone may show that the step is still going on. */
        return found->has_loss && found->number_at == NOWHERE;
    }
    bool agrees = found->number_at == number_at;
    *facts = (struct line_facts){
        .number_at = (uint16_t)number_at,
        .total_at = agrees ? found->total_at : NOWHERE,
        .epoch_at = found->epoch_at == number_at ? NOWHERE : found->epoch_at,
        .rank_at = found->rank_at == number_at ? NOWHERE : found->rank_at,
        .second_at = NOWHERE,
        .unit = UNIT_STEP,
        .grade = GRADE_TRAINING,
        .is_bar = agrees && found->is_bar,
        .timer_at = found->timer_at,
        .is_title = found->is_title,
    };
    return true;
}

static struct read_time arrival_of(const struct stream *stream, size_t at)
{
    size_t i = stream->arrival_count - 1;
    while (stream->arrivals[i].at > at)
        i--;
    return stream->arrivals[i].read;
}

/* `text` is the stream's unjudged text, or a whole line of the chunk if the stream holds none. */
static void judge(struct step_scanner *scanner, const struct stream *stream, const char *text,
                  size_t text_bytes, bool is_drawing, uint64_t end_offset)
{
    if (text_bytes == 0)
        return;
    /* Some programs print the newline with the next line. */
    struct read_time read =
        stream->text_bytes > 0 ? arrival_of(stream, stream->text_bytes - 1) : stream->fed;
    if (scanner->rule) {
        struct step_event line = {.stream = stream->id,
                                  .is_bar = is_drawing,
                                  .line_end_offset = end_offset,
                                  .text = text,
                                  .text_bytes = text_bytes};
        event_date(&line, read);
        if (scanner->rule(scanner->rule_context, &line))
            scanner->tracker.on_step(scanner->tracker.context, &line);
        return;
    }
    struct line_facts matched;
    const struct line_facts *facts = &matched;
    if (!scanner->pattern)
        facts = line_reader_read(&scanner->reader, text, text_bytes);
    else if (!apply_pattern(scanner, text, text_bytes, &matched))
        return;
    if (facts->number_at == NOWHERE && !facts->has_loss && !facts->heading)
        return;
    is_drawing |= stream->lines_up > 0 && facts->unit == UNIT_ROW;

    struct step_event event = {
        .stream = stream->id,
        .is_bar = is_drawing,
        .line_end_offset = is_drawing || facts->is_bar ? 0 : end_offset,
        .text = text,
        .text_bytes = text_bytes,
    };
    if ((is_drawing || facts->is_bar) && stream->text_bytes > 0 && facts->number_at != NOWHERE)
        read = arrival_of(stream, stream->judged_bytes + facts->number_at);
    event_date(&event, read);
    tracker_see(&scanner->tracker, facts, &event);
}

/* The length of the text up to the "]" that closes a timer such as " [00:01<00:09, ...]", or 0. */
static size_t closed_drawing_bytes(const char *text, size_t text_bytes)
{
    const char *end = text + text_bytes;
    const char *at = text;
    for (;; at++) {
        at = memchr(at, '[', (size_t)(end - at));
        if (!at || end - at < 8)
            return 0;
        size_t colon = at[2] == ':' ? 5 : 3; /* "[1:02:03" has hours. */
        if (at > text && at[-1] == ' ' && is_digit(at[1]) && at[colon] == ':' &&
            (size_t)(end - at) > colon + 3 && (at[colon + 3] == '<' || at[colon + 3] == ','))
            break;
    }
    /* Each "[" on the way needs one more "]". */
    for (const char *close = at; (close = memchr(close + 1, ']', (size_t)(end - close - 1)));)
        if (!(at = memchr(at + 1, '[', (size_t)(close - at))))
            return (size_t)(close + 1 - text);
    return 0;
}

static void judge_closed_drawings(struct step_scanner *scanner, struct stream *stream)
{
    while (stream->follows_return && stream->judged_bytes < stream->text_bytes) {
        const char *text = stream->text + stream->judged_bytes;
        size_t size_bytes = closed_drawing_bytes(text, stream->text_bytes - stream->judged_bytes);
        if (size_bytes == 0)
            return;
        judge(scanner, stream, text, size_bytes, true, 0);
        stream->judged_bytes += size_bytes;
    }
}

static void judge_rest(struct step_scanner *scanner, struct stream *stream, bool is_drawing,
                       uint64_t end_offset)
{
    judge_closed_drawings(scanner, stream);
    if (stream->idle_bytes != stream->text_bytes)
        judge(scanner, stream, stream->text + stream->judged_bytes,
              stream->text_bytes - stream->judged_bytes, is_drawing, end_offset);
}

static void clear(struct stream *stream)
{
    stream->text_bytes = stream->judged_bytes = stream->idle_bytes = stream->arrival_count = 0;
    stream->has_return = stream->follows_return = stream->follows_wipe = false;
}

/* Whether the text overwrites an earlier drawing. A message printed after a bar does not. */
static bool is_redrawn(const struct stream *stream)
{
    return stream->follows_return && !stream->follows_wipe && stream->judged_bytes == 0;
}

static void end_line(struct step_scanner *scanner, struct stream *stream, uint64_t newline_offset)
{
    judge_closed_drawings(scanner, stream);
    judge_rest(scanner, stream, is_redrawn(stream),
               stream->has_return ? stream->return_offset : newline_offset);
    stream->lines_up -= stream->lines_up > 0;
    clear(stream);
}

static void end_drawing(struct step_scanner *scanner, struct stream *stream)
{
    judge_rest(scanner, stream, true, 0);
    bool is_wipe = stream->text_bytes > 0;
    for (size_t i = 0; is_wipe && i < stream->text_bytes; i++)
        is_wipe = stream->text[i] == ' ';
    clear(stream);
    stream->follows_return = true;
    stream->follows_wipe = is_wipe;
}

static void append(struct stream *stream, const char *bytes, size_t size_bytes)
{
    size_t room_bytes = STEP_LINE_MAX_BYTES - stream->text_bytes;
    if (size_bytes > room_bytes)
        size_bytes = room_bytes;
    if (size_bytes == 0)
        return;
    stream->arrivals[stream->arrival_count++] = (struct arrival){stream->text_bytes, stream->fed};
    memcpy(stream->text + stream->text_bytes, bytes, size_bytes);
    stream->text_bytes += size_bytes;
}

/* Takes the numbers of "ESC [", which is most of a colour, and its final byte if that is here. */
static const char *skip_control(struct stream *stream, const char *at, const char *end)
{
    uint8_t count = stream->escape_count;
    for (; at < end && *at >= '0' && *at <= '?'; at++)
        count = (uint8_t)(count * 10 + *at - '0');
    stream->escape_count = count;
    if (at == end || (uint8_t)*at < '@')
        return at;
    if (*at == 'A' || *at == 'F')
        stream->lines_up += count > 0 ? count : 1;
    stream->went_home = *at == 'G' && count <= 1;
    stream->escape = ESCAPE_NONE;
    return at + 1;
}

/* A line's end also ends an escape, so that a stray ESC cannot swallow the log. */
static const char *skip_escape(struct stream *stream, const char *at, const char *end)
{
    for (; at < end; at++) {
        if (stream->escape == ESCAPE_CONTROL)
            at = skip_control(stream, at, end);
        if (at == end || stream->escape == ESCAPE_NONE)
            break;
        if (*at == '\n' || *at == '\r') {
            stream->escape = ESCAPE_NONE;
            break;
        }
        if (*at == ESCAPE) {
            stream->escape = ESCAPE_OPENED;
        } else if (stream->escape == ESCAPE_OPENED && (*at == '[' || *at == ']')) {
            stream->escape = *at == '[' ? ESCAPE_CONTROL : ESCAPE_STRING;
            stream->escape_count = 0;
        } else if (stream->escape == ESCAPE_STRING ? *at == '\a' : (uint8_t)*at >= '0') {
            stream->escape = ESCAPE_NONE;
        }
    }
    return at;
}

void step_scanner_set_delay(struct step_scanner *scanner, int64_t delay_ns)
{
    scanner->delay_ns = delay_ns;
}

void step_scanner_feed(struct step_scanner *scanner, enum step_stream stream_id, const void *bytes,
                       size_t size_bytes, int64_t time_ns)
{
    if (size_bytes == 0)
        return;
    struct stream *stream = &scanner->streams[stream_id];
    const char *start = bytes;
    const char *end = start + size_bytes;
    stream->fed = (struct read_time){time_ns, scanner->delay_ns};

    for (const char *at = start; at < end;) {
        if (stream->escape != ESCAPE_NONE) {
            at = skip_escape(stream, at, end);
            if (stream->went_home)
                end_drawing(scanner, stream);
            stream->went_home = false;
            continue;
        }
        if (stream->has_return && *at != '\n' && *at != '\r' && *at != '\b')
            end_drawing(scanner, stream);

        const char *stop = find_control_byte(at, end);
        size_t run_bytes = (size_t)(stop - at);
        uint64_t stop_offset = stream->fed_bytes + (uint64_t)(stop - start);
        bool is_whole_line = stop < end && *stop == '\n' && stream->text_bytes == 0 &&
                             !stream->has_return && !stream->follows_return;
        if (is_whole_line) { /* The usual case, which needs no copy. */
            judge(scanner, stream, at,
                  run_bytes < STEP_LINE_MAX_BYTES ? run_bytes : STEP_LINE_MAX_BYTES, false,
                  stop_offset);
            stream->lines_up -= stream->lines_up > 0;
            at = stop + 1;
            continue;
        }

        append(stream, at, run_bytes);
        if (stop == end)
            break;
        at = stop + 1;
        if (*stop == '\n') {
            end_line(scanner, stream, stop_offset);
        } else if (*stop == ESCAPE) {
            stream->escape = ESCAPE_OPENED;
        } else if (!stream->has_return) {
            stream->has_return = true;
            stream->return_offset = stop_offset;
            while (at < end && *at == '\b')
                at++;
        }
    }
    stream->fed_bytes += size_bytes;
    judge_closed_drawings(scanner, stream);
}

void step_scanner_idle(struct step_scanner *scanner)
{
    for (size_t i = 0; i < STEP_STREAM_COUNT; i++) {
        struct stream *stream = &scanner->streams[i];
        if (stream->has_return || is_redrawn(stream)) {
            judge_rest(scanner, stream, true, 0);
            stream->idle_bytes = stream->text_bytes;
        }
    }
}

void step_scanner_finish(struct step_scanner *scanner)
{
    step_scanner_idle(scanner);
    for (size_t i = 0; i < STEP_STREAM_COUNT; i++)
        end_line(scanner, &scanner->streams[i], scanner->streams[i].fed_bytes);
    tracker_finish(&scanner->tracker);
}

struct step_scanner *step_scanner_new(const char *pattern, step_callback *on_step, void *context,
                                      char *why, size_t why_bytes)
{
    struct step_scanner *scanner = calloc(1, sizeof *scanner);
    if (!scanner) {
        snprintf(why, why_bytes, "out of memory");
        return NULL;
    }
    scanner->pattern = pattern ? pattern_compile(pattern, why, why_bytes) : NULL;
    if (pattern && !scanner->pattern) {
        free(scanner);
        return NULL;
    }
    for (size_t i = 0; i < STEP_STREAM_COUNT; i++)
        scanner->streams[i].id = (enum step_stream)i;
    line_reader_init(&scanner->reader);
    tracker_init(&scanner->tracker, on_step, context, pattern != NULL);
    return scanner;
}

void step_scanner_use_rule(struct step_scanner *scanner, step_rule *rule, void *context)
{
    scanner->rule = rule;
    scanner->rule_context = context;
}

void step_scanner_free(struct step_scanner *scanner)
{
    if (scanner)
        free(scanner->pattern);
    free(scanner);
}
