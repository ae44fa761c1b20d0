/* Any bytes must give the same events whole and in pieces, and keep the header's promises. */
#include "steps/scanner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition)

struct run {
    const uint8_t *input;
    size_t input_bytes;
    bool is_one_stream;
    uint64_t digest;
    size_t event_count;
    int64_t time_ns;
};

static void require(bool holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "broken promise: %s\n", condition);
        abort();
    }
}

static void digest(struct run *run, uint64_t value)
{
    run->digest = (run->digest ^ value) * 0x100000001b3U;
}

static void check_event(void *context, const struct step_event *event)
{
    struct run *run = context;
    REQUIRE(event->number >= 0 && event->gap >= 0);
    REQUIRE(run->event_count > 0 || event->gap == 0);
    REQUIRE(event->time_ns >= run->time_ns);
    REQUIRE(event->text_bytes > 0 && event->text_bytes <= STEP_LINE_MAX_BYTES);
    if (run->is_one_stream && !event->is_bar && event->line_end_offset != run->input_bytes) {
        REQUIRE(event->line_end_offset < run->input_bytes);
        uint8_t terminator = run->input[event->line_end_offset];
        REQUIRE(terminator == '\n' || terminator == '\r' || terminator == '\b');
    }
    run->event_count++;
    run->time_ns = event->time_ns;

    digest(run, (uint64_t)event->number);
    digest(run, (uint64_t)event->gap);
    digest(run, event->line_end_offset);
    digest(run, event->is_bar * 2U + event->is_late);
    for (size_t i = 0; i < event->text_bytes; i++)
        digest(run, (uint8_t)event->text[i]);
}

enum feeding { WHOLE, IN_PIECES, TWO_STREAMS_WITH_PAUSES };

static uint64_t scan(const char *pattern, const uint8_t *input, size_t input_bytes,
                     enum feeding feeding)
{
    char why[128];
    struct run run = {input, input_bytes, feeding != TWO_STREAMS_WITH_PAUSES};
    struct step_scanner *scanner = step_scanner_new(pattern, check_event, &run, why, sizeof why);
    REQUIRE(scanner != NULL);

    uint32_t random = (uint32_t)input_bytes;
    for (size_t at = 0; at < input_bytes;) {
        random = random * 1664525U + 1013904223U + input[at];
        size_t chunk_bytes = 1 + (random >> 8) % (random >> 31 ? 3 : 200);
        if (feeding == WHOLE || chunk_bytes > input_bytes - at)
            chunk_bytes = input_bytes - at;
        /* A copy of exactly this size, so that reading past a chunk or keeping it is caught. */
        void *chunk = malloc(chunk_bytes);
        REQUIRE(chunk != NULL);
        memcpy(chunk, input + at, chunk_bytes);
        if (run.is_one_stream) {
            step_scanner_feed(scanner, STEP_STDOUT, chunk, chunk_bytes, 0);
        } else {
            step_scanner_feed(scanner, random >> 20 & 1, chunk, chunk_bytes, (int64_t)at << 26);
            if (random >> 21 & 1)
                step_scanner_idle(scanner);
        }
        free(chunk);
        at += chunk_bytes;
    }
    step_scanner_finish(scanner);
    step_scanner_free(scanner);
    return run.digest;
}

static void check_metrics(const char *text, size_t text_bytes)
{
    struct step_metric metrics[16];
    size_t count = step_metrics(text, text_bytes, metrics, 16);
    for (size_t i = 0; i < count; i++) {
        const char *name = metrics[i].name;
        REQUIRE(isfinite(metrics[i].value));
        REQUIRE(name[0] && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t input_bytes)
{
    const char *pattern = input_bytes % 8 == 7 ? "(?:step|\\|)[\\s:=](\\d+)" : NULL;
    REQUIRE(scan(pattern, input, input_bytes, WHOLE) ==
            scan(pattern, input, input_bytes, IN_PIECES));
    scan(pattern, input, input_bytes, TWO_STREAMS_WITH_PAUSES);
    check_metrics((const char *)input, input_bytes);
    return 0;
}
