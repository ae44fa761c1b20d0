/* The collector's C API, on the system clock and the simulated driver. */
#include "meter/meter.h"

#include <math.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* More than a meter follows one by one. */
enum { WINDOWS = 100000 };

static void add_window(joules_meter *meter, joules_collector *collector, void *tag)
{
    joules_window *window = NULL;
    joules_window_begin(meter, "window", &window);
    assert_int_equal(joules_collector_add(collector, window, tag), JOULES_EOPEN);
    joules_window_end(window);
    assert_int_equal(joules_collector_add(collector, window, tag), 0);
    joules_window_release(window);
}

static void every_window_comes_back_in_order_without_hurrying_the_sampler(void **state)
{
    (void)state;
    static char tags[WINDOWS];
    joules_meter *meter = NULL;
    joules_collector *collector = NULL;
    assert_int_equal(joules_meter_open(NULL, &meter), 0);
    assert_int_equal(joules_collector_new(meter, &collector), 0);
    int64_t hurry_until_ns = meter->run.hurry_until_ns;
    for (int i = 0; i < WINDOWS; i++)
        add_window(meter, collector, &tags[i]);
    assert_int_equal(joules_collector_count(collector), WINDOWS);

    for (int i = 0; i < WINDOWS; i++) {
        void *tag = NULL;
        joules_result result;
        assert_ptr_equal(joules_collector_tag(collector, 0), &tags[i]);
        while (joules_collector_take(collector, 0, &tag, &result, NULL) == JOULES_ETIMEDOUT)
            usleep(1000);
        assert_ptr_equal(tag, &tags[i]);
        assert_true(result.settled && !isnan(result.duration_s));
    }
    assert_int_equal(meter->run.hurry_until_ns, hurry_until_ns);
    assert_int_equal(joules_collector_take(collector, 0, NULL, NULL, NULL), JOULES_ENODATA);
    assert_null(joules_collector_tag(collector, 0));
    joules_collector_free(collector);
    joules_meter_close(meter);
}

static void it_can_wait_and_can_outlive_its_meter(void **state)
{
    (void)state;
    joules_meter *meter = NULL;
    joules_collector *collector = NULL;
    assert_int_equal(joules_meter_open(NULL, &meter), 0);
    assert_int_equal(joules_collector_new(meter, &collector), 0);
    add_window(meter, collector, NULL);
    assert_int_equal(joules_collector_take(collector, JOULES_FOREVER, NULL, NULL, NULL), 0);
    add_window(meter, collector, NULL);
    add_window(meter, collector, NULL);
    joules_meter_stop(meter);
    assert_int_equal(joules_collector_take(collector, 0, NULL, NULL, NULL), 0);
    joules_meter_close(meter);
    joules_collector_free(collector);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_window_comes_back_in_order_without_hurrying_the_sampler),
        cmocka_unit_test(it_can_wait_and_can_outlive_its_meter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
