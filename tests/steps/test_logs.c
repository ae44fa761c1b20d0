/* Every logs/NAME.log must give the steps of NAME.steps, however it is split and its lines end. */
#include "transcript.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_MAX_BYTES 32768
#define LOG_CAPACITY 128
#define RANDOM_SPLITS 20

static void read_file(const char *path, char contents[FILE_MAX_BYTES])
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size_bytes = fread(contents, 1, FILE_MAX_BYTES - 1, file);
    assert_true(feof(file));
    contents[size_bytes] = '\0';
    fclose(file);
}

/* Feeds chunks of 1 to `max_chunk_bytes`, or the whole log if that is 0. */
static void check_split(const char *log, const char *expected, size_t max_chunk_bytes)
{
    struct transcript *transcript = transcript_new(NULL);
    uint32_t random = (uint32_t)max_chunk_bytes;
    for (size_t left_bytes = strlen(log); left_bytes > 0;) {
        random = random * 1664525U + 1013904223U;
        size_t chunk_bytes = max_chunk_bytes ? 1 + (random >> 8) % max_chunk_bytes : left_bytes;
        if (chunk_bytes > left_bytes)
            chunk_bytes = left_bytes;
        step_scanner_feed(transcript->scanner, STEP_STDOUT, log, chunk_bytes, 0);
        log += chunk_bytes;
        left_bytes -= chunk_bytes;
    }
    step_scanner_finish(transcript->scanner);

    char found[TRANSCRIPT_CAPACITY * 24] = "";
    char *at = found;
    for (size_t i = 0; i < transcript->count; i++)
        at += sprintf(at, "%" PRId64 " ", transcript->events[i].number);
    transcript_free(transcript);
    assert_string_equal(found, expected);
}

static void check_log(void **state)
{
    static char log[FILE_MAX_BYTES];
    static char crlf_log[2 * FILE_MAX_BYTES];
    static char expected[FILE_MAX_BYTES];
    const char *log_path = *state;
    char steps_path[256];
    snprintf(steps_path, sizeof steps_path, "%.*s.steps", (int)strlen(log_path) - 4, log_path);
    read_file(log_path, log);
    read_file(steps_path, expected);
    for (char *at = expected; (at = strchr(at, '\n'));)
        *at = ' ';

    char *to = crlf_log;
    for (const char *from = log; *from; from++) {
        if (*from == '\n')
            *to++ = '\r';
        *to++ = *from;
    }
    *to = '\0';

    for (size_t i = 0; i < 2 + RANDOM_SPLITS; i++) {
        check_split(log, expected, i * i);
        check_split(crlf_log, expected, i * i);
    }
}

int main(void)
{
    glob_t logs;
    if (glob("logs/*.log", 0, NULL, &logs) != 0 || logs.gl_pathc > LOG_CAPACITY) {
        fprintf(stderr, "expected 1 to %d logs: run this from tests/steps\n", LOG_CAPACITY);
        return 1;
    }
    struct CMUnitTest tests[LOG_CAPACITY];
    for (size_t i = 0; i < logs.gl_pathc; i++)
        tests[i] = (struct CMUnitTest){
            .name = logs.gl_pathv[i], .test_func = check_log, .initial_state = logs.gl_pathv[i]};
    int failed_count = _cmocka_run_group_tests("logs", tests, logs.gl_pathc, NULL, NULL);
    globfree(&logs);
    return failed_count;
}
