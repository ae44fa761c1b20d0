/* Requests that are stuck, empty, endless or too many, on the virtual clock. */
#include "meter/requests.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <math.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define IDLE_W 100
#define ABOVE_W 300

static joules_meter *meter;

static int64_t act(int64_t now_ns)
{
    (void)now_ns;
    return NEVER;
}

static void pass(double time_s)
{
    virtual_run(meter, virtual_clock.now_ns() + (int64_t)(time_s * 1e9));
}

static int open_meter(void **state)
{
    (void)state;
    static const struct world world = {act};
    virtual_begin(&world);
    nvsim_set_power(-1, IDLE_W + ABOVE_W);
    virtual_pass(virtual_clock.now_ns() + 2 * NS_PER_S);
    joules_config *config = NULL;
    joules_config_new(&config);
    joules_config_set(config, "idle_w", "100");
    meter = virtual_open(config);
    joules_config_free(config);
    return 0;
}

static int close_meter(void **state)
{
    (void)state;
    joules_meter_close(meter);
    return 0;
}

static joules_request *begin(void)
{
    joules_request *request = NULL;
    assert_int_equal(joules_request_begin(meter, NULL, &request), 0);
    return request;
}

static void stream(joules_request *request, int tenths_of_a_second)
{
    joules_request_set_prompt(request, 10, 0);
    for (int i = 0; i < tenths_of_a_second; i++) {
        pass(0.1);
        joules_request_tokens(request, 1);
    }
}

static joules_share finish(joules_request *request)
{
    joules_share share;
    joules_request_end(request, JOULES_REQUEST_DONE);
    assert_int_equal(joules_request_wait(request, 10 * NS_PER_S, &share), 0);
    joules_request_release(request);
    return share;
}

static void a_stuck_request_holds_others_back_for_five_minutes_once(void **state)
{
    (void)state;
    joules_request *stuck = begin(), *held = begin();
    stream(held, 20);
    joules_request_end(held, JOULES_REQUEST_DONE);
    joules_share share;
    assert_int_equal(joules_request_wait(held, 290 * NS_PER_S, &share), JOULES_ETIMEDOUT);
    pass(15);
    share = finish(held);
    assert_float_equal(share.energy_j, ABOVE_W, 0.05 * ABOVE_W);
    assert_true(share.error_j > 0.9 * ABOVE_W);

    joules_request *later = begin();
    stream(later, 20);
    finish(later);
    joules_meter_stop(meter);
    assert_int_equal(finish(stuck).outcome, JOULES_REQUEST_CANCELLED);
}

static void a_stream_that_falls_silent_does_likewise(void **state)
{
    (void)state;
    joules_request *silent = begin();
    stream(silent, 10);
    pass(305);
    joules_request *later = begin();
    stream(later, 20);
    assert_true(finish(later).complete);
    joules_request_release(silent);
}

static void an_endless_request_takes_flat_memory(void **state)
{
    (void)state;
    joules_request *request = begin();
    stream(request, 400);
    size_t capacity = request->served.count_capacity;
    stream(request, 6000);
    assert_int_equal(request->served.count_capacity, capacity);
    joules_share share = finish(request);
    assert_float_equal(share.energy_j, 640 * ABOVE_W, 0.02 * 640 * ABOVE_W);
    assert_float_equal(share.output_tokens, 6400, 0);
}

static void wrong_times_and_outcomes_and_no_time_at_all_do_no_harm(void **state)
{
    (void)state;
    joules_request *request = begin(), *empty = begin();
    joules_request_end(empty, (joules_outcome)77);
    joules_request_tokens_at(request, 1, INT64_MAX - 1);
    stream(request, 10);
    joules_request_tokens_at(request, 1, 0);
    stream(request, 10);
    joules_share share = finish(request);
    assert_true(share.first_token_s < 1.5 && share.output_tokens == 22);
    share = finish(empty);
    assert_int_equal(share.outcome, JOULES_REQUEST_FAILED);
    assert_true(share.complete && fabs(share.energy_j) < 0.01);
}

static void a_lost_device_makes_shares_incomplete(void **state)
{
    (void)state;
    joules_request *before = begin();
    stream(before, 20);
    joules_share whole = finish(before);
    joules_request *across = begin();
    stream(across, 20);
    nvsim_fault(0, "lost");
    stream(across, 40);
    assert_true(whole.complete && !finish(across).complete);
    joules_serving serving;
    assert_int_equal(joules_meter_serving(meter, &serving), 0);
    assert_false(serving.complete);
    assert_float_equal(serving.energy_per_output_token_j, whole.energy_j / 20, 1e-3);
}

static void past_the_limit_requests_have_no_share_until_others_settle(void **state)
{
    (void)state;
    joules_request *first = begin();
    pass(1);
    for (int i = 1; i < MOST_FOLLOWED_REQUESTS; i++)
        joules_request_release(begin());
    joules_request *extra = begin();
    pass(0.5);
    joules_request_end(extra, JOULES_REQUEST_DONE);
    assert_int_equal(joules_request_wait(extra, 0, &(joules_share){0}), JOULES_ENODATA);
    joules_request_release(extra);
    assert_false(finish(first).complete);

    pass(5);
    joules_request *later = begin();
    stream(later, 10);
    assert_true(finish(later).complete);
    joules_serving serving;
    assert_int_equal(joules_meter_serving(meter, &serving), 0);
    assert_int_equal(serving.requests, MOST_FOLLOWED_REQUESTS + 1);
    assert_int_equal(serving.unfollowed_requests, 1);
}

/* It is what a thread sees that was held up between its check of the meter and its hand-over. */
static void a_wait_for_one_that_missed_the_last_tick_ends(void **state)
{
    (void)state;
    joules_meter_stop(meter);
    int64_t stop_ns = atomic_exchange(&meter->run.stop_ns, NEVER);
    joules_request *request = begin();
    meter->run.stop_ns = stop_ns;
    joules_request_end(request, JOULES_REQUEST_DONE);
    assert_int_equal(joules_request_wait(request, NS_PER_S, &(joules_share){0}), JOULES_ENODATA);
    joules_request_release(request);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_meter, close_meter)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stuck_request_holds_others_back_for_five_minutes_once),
        TEST(a_stream_that_falls_silent_does_likewise),
        TEST(an_endless_request_takes_flat_memory),
        TEST(wrong_times_and_outcomes_and_no_time_at_all_do_no_harm),
        TEST(a_lost_device_makes_shares_incomplete),
        TEST(past_the_limit_requests_have_no_share_until_others_settle),
        TEST(a_wait_for_one_that_missed_the_last_tick_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
