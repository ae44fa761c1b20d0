#include "transcript.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void keep(void *context, const struct step_event *event)
{
    struct transcript *transcript = context;
    assert_true(transcript->count < TRANSCRIPT_CAPACITY);
    struct step_event *kept = &transcript->events[transcript->count++];
    *kept = *event;
    kept->text = strndup(event->text, event->text_bytes);
}

struct transcript *transcript_new(const char *pattern)
{
    char why[256] = "";
    struct transcript *transcript = calloc(1, sizeof *transcript);
    if (!transcript)
        abort();
    transcript->scanner = step_scanner_new(pattern, keep, transcript, why, sizeof why);
    assert_string_equal(why, "");
    return transcript;
}

void transcript_free(struct transcript *transcript)
{
    for (size_t i = 0; i < transcript->count; i++)
        free((char *)transcript->events[i].text);
    step_scanner_free(transcript->scanner);
    free(transcript);
}

void transcript_feed(struct transcript *transcript, enum step_stream stream, const char *text,
                     int64_t time_ns)
{
    step_scanner_feed(transcript->scanner, stream, text, strlen(text), time_ns);
}

const char *transcript_summary(struct transcript *transcript)
{
    char *at = transcript->summary;
    *at = '\0';
    for (size_t i = 0; i < transcript->count; i++) {
        const struct step_event *event = &transcript->events[i];
        at += sprintf(at, "%s%" PRId64, i ? " " : "", event->number);
        if (event->gap)
            at += sprintf(at, "+%" PRId64, event->gap);
        if (event->is_late)
            at += sprintf(at, "?");
    }
    return transcript->summary;
}

void assert_steps(const char *pattern, const char *log, const char *expected)
{
    struct transcript *transcript = transcript_new(pattern);
    transcript_feed(transcript, STEP_STDOUT, log, 0);
    step_scanner_finish(transcript->scanner);
    if (strcmp(transcript_summary(transcript), expected) != 0)
        print_error("in this log:\n%s\n", log);
    assert_string_equal(transcript->summary, expected);
    transcript_free(transcript);
}
