/* Offsets, times, flushes and bad input: the parts of the contract that a wrapper relies on. */
#include "transcript.h"

#include <string.h>

static int set_up(void **state)
{
    *state = transcript_new(NULL);
    return 0;
}

static int tear_down(void **state)
{
    transcript_free(*state);
    return 0;
}

static void a_line_ends_before_its_terminator(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "step 1\nstep 2\r\n\x1b[1mstep 3\x1b[0m\r", 1);
    transcript_feed(transcript, STEP_STDOUT, "\nstep 4", 2);
    step_scanner_finish(transcript->scanner);

    assert_string_equal(transcript_summary(transcript), "1 2+1 3+1 4+1");
    const uint64_t offsets[] = {6, 13, 29, 37};
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(transcript->events[i].line_end_offset, offsets[i]);
        assert_false(transcript->events[i].is_bar);
    }
    assert_string_equal(transcript->events[2].text, "step 3");
    assert_int_equal(transcript->events[2].time_ns, 1);
}

static void a_line_is_timed_by_its_last_text_not_its_newline(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "\nstep 1 loss 2.0", 1);
    transcript_feed(transcript, STEP_STDOUT, "\nstep 2", 2);
    transcript_feed(transcript, STEP_STDOUT, " loss 1.0", 3);
    transcript_feed(transcript, STEP_STDOUT, "\n", 4);

    assert_string_equal(transcript_summary(transcript), "1 2+1");
    assert_int_equal(transcript->events[0].time_ns, 1);
    assert_int_equal(transcript->events[1].time_ns, 3);
}

static void moving_to_the_first_column_redraws(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "\x1b[2K\x1b[1Gstep 1 loss 2.0\x1b[", 1);
    transcript_feed(transcript, STEP_STDOUT, "Gstep 2 loss 1.0", 2);
    step_scanner_idle(transcript->scanner);

    assert_string_equal(transcript_summary(transcript), "1 2+1");
    assert_true(transcript->events[1].is_bar);
}

static void streams_share_a_counter_but_not_a_line(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "step 1", 1);
    transcript_feed(transcript, STEP_STDERR, "step 5\n", 2);
    transcript_feed(transcript, STEP_STDOUT, "0\n", 3);
    transcript_feed(transcript, STEP_STDERR, "step 10\n", 4);

    assert_string_equal(transcript_summary(transcript), "5 10+5");
    assert_int_equal(transcript->events[0].stream, STEP_STDERR);
    assert_int_equal(transcript->events[1].stream, STEP_STDOUT);
    assert_int_equal(transcript->events[1].line_end_offset, 7);
}

static void a_closed_bar_is_reported_with_its_counters_time(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDERR, "\rEpoch 1:  10%|#   |", 1);
    transcript_feed(transcript, STEP_STDERR, " 1/10 [00:01<00:09, lr=[0.1]", 2);
    assert_int_equal(transcript->count, 0);
    transcript_feed(transcript, STEP_STDERR, ", loss=2.5]", 3);

    assert_int_equal(transcript->count, 1);
    assert_true(transcript->events[0].is_bar);
    assert_int_equal(transcript->events[0].time_ns, 2);
}

static void an_open_drawing_waits_for_idleness_or_a_redraw(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "\r1/4 [=>....] - loss: 2.1", 1);
    transcript_feed(transcript, STEP_STDOUT, "\b\b\b\r2/4 [==>...] - loss: 2.0", 2);
    assert_string_equal(transcript_summary(transcript), "1");
    step_scanner_idle(transcript->scanner);
    step_scanner_idle(transcript->scanner);
    assert_string_equal(transcript_summary(transcript), "1 2+1");
    transcript_feed(transcript, STEP_STDOUT, "\r3/4 [===>..] - loss: 1.9", 3);
    step_scanner_finish(transcript->scanner);

    assert_string_equal(transcript_summary(transcript), "1 2+1 3+1");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(transcript->events[i].time_ns, i + 1);
}

static void idleness_leaves_a_partial_line_alone(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "step 1", 1);
    step_scanner_idle(transcript->scanner);
    transcript_feed(transcript, STEP_STDOUT, "2\nstep 13\r", 2);
    step_scanner_idle(transcript->scanner);

    assert_string_equal(transcript_summary(transcript), "12 13+1");
    assert_true(transcript->events[1].is_bar);
}

static void a_message_over_a_wiped_bar_is_a_plain_line(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "\r    \rstep 1 loss 2.0\n\rstep 2 loss 1.0\n", 1);

    assert_int_equal(transcript->count, 2);
    assert_false(transcript->events[0].is_bar);
    assert_true(transcript->events[1].is_bar);
}

static void escapes_are_stripped_and_end_with_their_line(void **state)
{
    struct transcript *transcript = *state;
    transcript_feed(transcript, STEP_STDOUT, "\x1b]0;step 9\astep \x1b(B1\n\x1b]lost\nstep 2\n", 1);
    assert_string_equal(transcript_summary(transcript), "1 2+1");
}

static void a_huge_binary_line_keeps_offsets_right(void **state)
{
    static char chunk[1000000];
    struct transcript *transcript = *state;
    for (size_t i = 0; i < sizeof chunk; i++)
        chunk[i] = (char)(i % 3 ? 0x80 | i : 0);
    transcript_feed(transcript, STEP_STDOUT, "step 1 loss 2.0 ", 1);
    for (size_t i = 0; i < 100; i++)
        step_scanner_feed(transcript->scanner, STEP_STDOUT, chunk, sizeof chunk, 1);
    transcript_feed(transcript, STEP_STDOUT, "\nstep 2 loss 1.0\n", 2);

    assert_string_equal(transcript_summary(transcript), "1 2+1");
    assert_int_equal(transcript->events[0].text_bytes, STEP_LINE_MAX_BYTES);
    assert_int_equal(transcript->events[0].line_end_offset, 100000016);
    assert_int_equal(transcript->events[1].line_end_offset, 100000032);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_line_ends_before_its_terminator),
        TEST(a_line_is_timed_by_its_last_text_not_its_newline),
        TEST(moving_to_the_first_column_redraws),
        TEST(streams_share_a_counter_but_not_a_line),
        TEST(a_closed_bar_is_reported_with_its_counters_time),
        TEST(an_open_drawing_waits_for_idleness_or_a_redraw),
        TEST(idleness_leaves_a_partial_line_alone),
        TEST(a_message_over_a_wiped_bar_is_a_plain_line),
        TEST(escapes_are_stripped_and_end_with_their_line),
        TEST(a_huge_binary_line_keeps_offsets_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
