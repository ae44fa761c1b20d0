/* From a program's output to measured steps, on the virtual clock and the simulated driver. */
#include "api/session.h"
#include "base/duration.h"
#include "nvsim.h"
#include "steps/accounting.h"
#include "virtual_meter.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_STEPS = 16 };

#define STEP_NS (2 * NS_PER_S)

static struct scene {
    joules_meter *meter;
    struct step_accounting *accounting;
    struct text messages;
    double shown_j[MOST_STEPS]; /* By the step's number, as are the gaps. */
    int64_t gaps[MOST_STEPS];
    joules_result results[MOST_STEPS];
    double last_loss;
} scene;

static int64_t do_nothing(int64_t now_ns)
{
    (void)now_ns;
    return INT64_MAX;
}

static void show(void *context, const struct step_marker *marker, const char *suffix)
{
    (void)context;
    scene.shown_j[marker->number] = strtod(strchr(suffix, ':') + 1, NULL);
}

static void hear_metric(void *context, const char *name, double value)
{
    (void)context;
    if (strcmp(name, "loss") == 0)
        scene.last_loss = value;
}

static void hear_step(void *context, joules_window *settled, int64_t number, int64_t gap)
{
    (void)context;
    assert_int_equal(joules_window_peek(settled, &scene.results[number], NULL), 0);
    scene.gaps[number] = gap;
}

static int start(void **state)
{
    (void)state;
    static const struct world world = {do_nothing};
    joules_config *config = NULL;
    assert_int_equal(joules_config_new(&config), 0);
    virtual_begin(&world);
    scene = (struct scene){virtual_open(config), accounting_new("step (\\d+)")};
    joules_config_free(config);
    accounting_start(scene.accounting, scene.meter,
                     (struct step_display){show, NULL, true, "flush it", &scene.messages},
                     (struct step_listener){hear_metric, hear_step});
    return 0;
}

static int end(void **state)
{
    (void)state;
    accounting_free(scene.accounting);
    joules_meter_close(scene.meter);
    text_free(&scene.messages);
    return 0;
}

/* Calls the accounting whenever it asks to be, as the job's loop does. */
static void work(double power_w, int64_t duration_ns)
{
    nvsim_set_power(-1, power_w);
    int64_t end_ns = session_now_ns(scene.meter) + duration_ns;
    while (session_now_ns(scene.meter) < end_ns)
        virtual_run(scene.meter, min_ns(accounting_update(scene.accounting), end_ns));
}

static void read_text(const char *text, int64_t waited_ns)
{
    accounting_feed(scene.accounting, STEP_STDOUT, text, strlen(text),
                    session_now_ns(scene.meter) - waited_ns);
}

static void read_step(int number, int64_t waited_ns)
{
    char line[64];
    snprintf(line, sizeof line, "step %d loss=%d.5\n", number, number);
    read_text(line, waited_ns);
}

static void print_step(int number)
{
    read_step(number, 0);
}

static void a_line_is_held_until_it_gets_the_energy_of_the_time_before_it(void **state)
{
    (void)state;
    for (int number = 1; number <= 5; number++) {
        work(100 + 100 * number, STEP_NS);
        assert_true(accounting_first_hold(scene.accounting, STEP_STDOUT) == ACCOUNTING_NO_HOLD);
        print_step(number);
        bool is_held = accounting_first_hold(scene.accounting, STEP_STDOUT) != ACCOUNTING_NO_HOLD;
        assert_int_equal(is_held, number > 1);
    }
    work(100, STEP_NS);

    assert_true(scene.shown_j[1] == 0 && scene.gaps[1] == 0);
    for (int number = 2; number <= 5; number++) {
        double true_j = (100 + 100 * number) * seconds(STEP_NS);
        assert_float_equal(scene.shown_j[number], true_j, 0.02 * true_j);
        assert_int_equal(scene.gaps[number], 1);
    }
    assert_true(scene.last_loss == 5.5);
    assert_int_equal(scene.messages.length, 0);
}

static void a_burst_is_one_interval_and_gets_advice(void **state)
{
    (void)state;
    work(300, STEP_NS);
    print_step(1);
    work(300, 4 * STEP_NS);
    for (int number = 2; number <= 5; number++)
        print_step(number);
    work(300, STEP_NS);

    assert_true(scene.gaps[2] == 0 && scene.gaps[3] == 0 && scene.gaps[4] == 0);
    assert_int_equal(scene.gaps[5], 4);
    assert_float_equal(scene.shown_j[5], 600, 6);
    assert_non_null(strstr(text_string(&scene.messages), "flush it"));
}

/* Steps of 800 J, one of whose lines is read when 120 J of the next has been spent. */
static joules_mean run_with_a_late_line(int late_number)
{
    const int64_t waited_ns = 300 * NS_PER_MS;
    for (int number = 1; number <= 6; number++) {
        work(400, STEP_NS - (number - 1 == late_number) * waited_ns);
        work(400, (number == late_number) * waited_ns);
        read_step(number, (number == late_number) * waited_ns);
    }
    work(400, STEP_NS);

    for (int number = 2; number <= 6; number++) {
        joules_result step = scene.results[number];
        bool is_moved = number == late_number || number - 1 == late_number;
        assert_float_equal(fabs(step.energy_j - 800), is_moved * 120, 8);
        assert_float_equal(step.error_j, is_moved * 120, 16);
        assert_true(fabs(step.energy_j - 800) <= step.error_j);
    }
    joules_mean mean;
    assert_int_equal(joules_meter_mean(scene.meter, NULL, &mean), 0);
    assert_true(fabs(mean.energy_j - 800) <= mean.error_j);
    assert_null(mean.cause);
    return mean;
}

static void a_line_that_was_read_late_widens_its_two_steps_but_not_the_mean(void **state)
{
    (void)state;
    assert_true(run_with_a_late_line(2).error_j < 8);
}

static void a_first_line_that_was_read_late_widens_the_mean(void **state)
{
    (void)state;
    assert_float_equal(run_with_a_late_line(1).error_j, 120.0 / 5, 8);
}

static void a_last_line_that_was_read_late_widens_the_mean(void **state)
{
    (void)state;
    assert_float_equal(run_with_a_late_line(6).error_j, 120.0 / 5, 8);
}

static void a_late_start_is_bounded_by_the_power_before_it(void **state)
{
    (void)state;
    work(100, STEP_NS);
    print_step(1);
    work(100, STEP_NS);
    work(600, NS_PER_S);
    work(100, NS_PER_S / 2);
    read_step(2, 3 * NS_PER_S / 2);
    work(100, STEP_NS);
    print_step(3);
    work(100, STEP_NS);

    joules_result step = scene.results[3];
    assert_float_equal(step.energy_j, 200, 4);
    assert_true(step.energy_j + step.error_j >= 850);
}

static void a_late_edge_beside_an_incomplete_step_widens_the_mean(void **state)
{
    (void)state;
    work(400, STEP_NS);
    print_step(1);
    work(400, STEP_NS / 4);
    nvsim_fault(0, "lost");
    work(400, 5 * STEP_NS);
    nvsim_fault(0, "none");
    work(400, 10 * STEP_NS);
    read_step(2, STEP_NS / 2);
    work(400, STEP_NS / 2);
    print_step(3);
    work(400, STEP_NS);
    print_step(4);
    work(400, STEP_NS);

    joules_mean mean;
    assert_int_equal(joules_meter_mean(scene.meter, NULL, &mean), 0);
    assert_true(!scene.results[2].complete && scene.results[3].complete);
    assert_float_equal(mean.energy_j, 600, 12);
    assert_true(mean.energy_j + mean.error_j >= 800);
}

/* With no pattern, a counter is believed only at its third line, long after the first two. */
static void a_marker_that_is_held_back_keeps_its_own_delay(void **state)
{
    (void)state;
    accounting_free(scene.accounting);
    scene.accounting = accounting_new(NULL);
    accounting_start(scene.accounting, scene.meter, (struct step_display){0},
                     (struct step_listener){NULL, hear_step});
    for (int number = 1; number <= 4; number++) {
        for (int other = 0; other < 100; other++) {
            work(400, STEP_NS / 100);
            read_text("something else\n", number == 2 && other == 50 ? NS_PER_S : 0);
        }
        char line[64];
        snprintf(line, sizeof line, "Processing batch %d\n", number);
        read_text(line, number == 1 ? NS_PER_S / 4 : 0);
    }
    work(400, STEP_NS);

    assert_float_equal(scene.results[2].error_j, 100, 16);
    assert_true(scene.gaps[3] == 1 && scene.results[3].error_j < 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_line_is_held_until_it_gets_the_energy_of_the_time_before_it, start, end),
        cmocka_unit_test_setup_teardown(a_burst_is_one_interval_and_gets_advice, start, end),
        cmocka_unit_test_setup_teardown(
            a_line_that_was_read_late_widens_its_two_steps_but_not_the_mean, start, end),
        cmocka_unit_test_setup_teardown(a_first_line_that_was_read_late_widens_the_mean, start,
                                        end),
        cmocka_unit_test_setup_teardown(a_last_line_that_was_read_late_widens_the_mean, start, end),
        cmocka_unit_test_setup_teardown(a_late_start_is_bounded_by_the_power_before_it, start, end),
        cmocka_unit_test_setup_teardown(a_marker_that_is_held_back_keeps_its_own_delay, start, end),
        cmocka_unit_test_setup_teardown(a_late_edge_beside_an_incomplete_step_widens_the_mean,
                                        start, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
