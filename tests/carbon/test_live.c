/* A meter's carbon from a table, over hours of the virtual clock. */
#include "base/duration.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MINUTES = 240, BUSY_W = 600, CALM_W = 150, DIRTY = 800, CLEAN = 50 };

#define MINUTE_NS (60 * NS_PER_S)

/* The load is high in just the minutes when the grid is dirty, so that any blurring shows. */
static int64_t act(int64_t now_ns)
{
    int64_t wall_ns = virtual_clock.wall_ns();
    nvsim_set_power(-1, wall_ns / MINUTE_NS % 2 ? BUSY_W : CALM_W);
    return now_ns + MINUTE_NS - wall_ns % MINUTE_NS;
}

static void test_a_table_is_weighed_before_the_curve_is_thinned(void **state)
{
    (void)state;
    static const struct world world = {act};
    joules_config *config = NULL;
    assert_int_equal(joules_config_new(&config), 0);
    assert_int_equal(joules_config_set(config, "history", "10s"), 0);
    virtual_begin(&world);

    struct text csv = {0}, why = {0};
    for (int64_t first = virtual_clock.wall_ns() / MINUTE_NS, i = 0; i < MINUTES + 2; i++)
        text_printf(&csv, "%" PRId64 ",%d\n", (first + i) * 60, (first + i) % 2 ? DIRTY : CLEAN);
    assert_int_equal(table_parse(csv.bytes, csv.length, &config->rates.grid.table, &why), 0);
    memcpy(config->rates.grid.source, "a test", sizeof "a test");

    joules_meter *meter = virtual_open(config);
    virtual_run(meter, meter->run.start_ns + MINUTES * MINUTE_NS);
    joules_footprint footprint;
    joules_meter_footprint(meter, &footprint);
    double true_g = MINUTES / 2.0 * 60 * (BUSY_W * DIRTY + CALM_W * CLEAN) / 3.6e6;
    assert_float_equal(footprint.co2e_g, true_g, true_g * 0.005);
    assert_null(joules_meter_notice(meter, meter->discovery_notices));

    virtual_run(meter, meter->run.start_ns + (MINUTES + 3) * MINUTE_NS);
    joules_meter_stop(meter);
    assert_string_equal(joules_meter_notice(meter, meter->discovery_notices)->code, "uncovered");
    joules_meter_footprint(meter, &footprint);
    assert_true(isnan(footprint.co2e_g));

    joules_meter_close(meter);
    joules_config_free(config);
    text_free(&csv);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_table_is_weighed_before_the_curve_is_thinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
