/* A scanner that keeps what it reports, for the tests. */
#ifndef JOULES_TESTS_STEPS_TRANSCRIPT_H
#define JOULES_TESTS_STEPS_TRANSCRIPT_H

#include "steps/scanner.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TRANSCRIPT_CAPACITY 256

struct transcript {
    struct step_scanner *scanner;
    size_t count;
    struct step_event events[TRANSCRIPT_CAPACITY]; /* Their texts are NUL-terminated copies. */
    char summary[TRANSCRIPT_CAPACITY * 48];
};

struct transcript *transcript_new(const char *pattern);
void transcript_free(struct transcript *transcript);
void transcript_feed(struct transcript *transcript, enum step_stream stream, const char *text,
                     int64_t time_ns);

/* The events so far, such as "10? 20+10": "+" gives a gap that is not 0, and "?" means late. */
const char *transcript_summary(struct transcript *transcript);

/* Fails the test unless the whole of `log` gives the summary `expected`. */
void assert_steps(const char *pattern, const char *log, const char *expected);

#endif
