/* The public API from many threads at once, on the system clock and the simulated driver. */
#include <joules.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { THREADS = 64, WINDOWS = 2500 };

static joules_meter *meter;
static joules_window *_Atomic passed;

/* Each thread ends a window that another began. Together they overrun the budget for windows. */
static void *work(void *name)
{
    for (int i = 0; i < WINDOWS; i++) {
        joules_window *window = NULL;
        joules_window_begin(meter, name, &window);
        window = atomic_exchange(&passed, window);
        joules_window_end(window);
        if (i % 1000 == 0) {
            joules_window_peek(window, &(joules_result){0}, NULL);
            joules_meter_summary(meter, &(joules_summary){0}, NULL);
        }
        joules_window_release(window);
    }
    return NULL;
}

static void every_window_is_counted_once(void **state)
{
    (void)state;
    assert_int_equal(joules_meter_open(NULL, &meter), 0);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, i % 2 ? "odd" : "even"), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    joules_window_end(passed);
    joules_window_release(passed);
    joules_meter_stop(meter);

    joules_phase phases[2];
    size_t count = 0;
    assert_int_equal(joules_meter_phases(meter, phases, 2, &count), 0);
    assert_int_equal(count, 2);
    assert_int_equal(phases[0].count, THREADS / 2 * WINDOWS);
    assert_int_equal(phases[1].count, THREADS / 2 * WINDOWS);
    joules_meter_close(meter);
}

static void a_result_needs_an_ended_window(void **state)
{
    (void)state;
    joules_window *kept = NULL, *dropped = NULL;
    joules_result result;
    assert_int_equal(joules_meter_open(NULL, &meter), 0);
    joules_window_begin(meter, "kept", &kept);
    joules_window_begin(meter, "dropped", &dropped);
    joules_window_cancel(dropped);
    assert_int_equal(joules_window_wait(kept, JOULES_FOREVER, &result, NULL), JOULES_EOPEN);
    assert_int_equal(joules_window_wait(dropped, 0, &result, NULL), JOULES_ECANCELED);
    joules_window_release(dropped);

    joules_meter_stop(meter);
    assert_int_equal(joules_window_wait(kept, JOULES_FOREVER, &result, NULL), 0);
    assert_true(result.settled && fabs(result.avg_power_w - 70) < 7);
    assert_int_equal(joules_window_begin(meter, "late", &dropped), JOULES_ESTOPPED);
    assert_null(dropped);
    joules_meter_close(meter);
    joules_window_release(kept);
}

enum { SERVING_THREADS = 8, REQUESTS = 5000 };

static joules_request *_Atomic handed_on;
static atomic_uint begun, unexpected;

/* Each thread ends a request that another began, until the meter stops under it. */
static void *serve(void *unused)
{
    joules_request *request = NULL;
    for (int i = 0; i < REQUESTS && joules_request_begin(meter, "id", &request) == 0; i++) {
        begun++;
        joules_request_set_prompt(request, 100, 10);
        joules_request_tokens(request, 1);
        request = atomic_exchange(&handed_on, request);
        usleep(1000);
        joules_request_name(request, NULL, "model");
        joules_request_tokens(request, 2);
        joules_request_end(request, JOULES_REQUEST_DONE);
        if (request && i % 100 == 99) {
            int error = joules_request_wait(request, 1000000, &(joules_share){0});
            unexpected += error && error != JOULES_ETIMEDOUT && error != JOULES_ENODATA;
            unexpected += joules_meter_serving(meter, &(joules_serving){0}) != 0;
        }
        joules_request_release(request);
    }
    return unused;
}

static void requests_settle_among_threads_and_through_the_stop(void **state)
{
    (void)state;
    joules_config *config = NULL;
    joules_config_new(&config);
    assert_int_equal(joules_config_set(config, "output", "/dev/null"), 0);
    assert_int_equal(joules_config_set(config, "idle_w", "20"), 0);
    assert_int_equal(joules_meter_open(config, &meter), 0);
    joules_config_free(config);
    joules_request *first = NULL;
    assert_int_equal(joules_request_begin(meter, NULL, &first), 0);
    pthread_t threads[SERVING_THREADS];
    for (int i = 0; i < SERVING_THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, serve, NULL), 0);
    joules_request_end(first, JOULES_REQUEST_DONE);
    assert_int_equal(joules_request_wait(first, JOULES_FOREVER, &(joules_share){0}), 0);
    joules_request_release(first);
    joules_meter_stop(meter);
    for (int i = 0; i < SERVING_THREADS; i++)
        pthread_join(threads[i], NULL);
    joules_request_release(handed_on);

    joules_serving serving;
    assert_int_equal(joules_meter_serving(meter, &serving), 0);
    assert_int_equal(unexpected, 0);
    /* Each thread may have begun one just as the meter stopped. */
    assert_in_range(serving.requests, begun + 1 - SERVING_THREADS, begun + 1);
    assert_in_range(3 * serving.requests - (uint64_t)serving.output_tokens, 3,
                    6 * SERVING_THREADS + 6);
    assert_true(serving.energy_j > 10 * fabs(serving.unexplained_energy_j));
    joules_meter_close(meter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_window_is_counted_once),
        cmocka_unit_test(a_result_needs_an_ended_window),
        cmocka_unit_test(requests_settle_among_threads_and_through_the_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
