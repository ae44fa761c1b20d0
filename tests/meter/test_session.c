/* A whole meter and its record on the virtual clock, through the public calls. */
#include "api/session.h"
#include "base/json.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int64_t act(int64_t now_ns)
{
    (void)now_ns;
    nvsim_set_power(-1, 400);
    return NEVER;
}

static void add_second(struct text *row, int64_t wall_ns)
{
    json_int(row, "second", wall_ns / NS_PER_S);
}

static void waits_pass_virtual_time_and_the_record_follows_it(void **state)
{
    (void)state;
    static const struct world world = {act};
    char path[] = "session-XXXXXX";
    FILE *record = fdopen(mkstemp(path), "r");
    joules_config *config = NULL;
    assert_int_equal(joules_config_new(&config), 0);
    assert_int_equal(joules_config_set(config, "output", path), 0);
    assert_int_equal(joules_config_set(config, "telemetry", "load"), 0);
    config_set_row_style(config, (struct row_style){.add_to_sample = add_second});
    virtual_begin(&world);
    joules_meter *meter = virtual_open(config);
    unlink(path);

    joules_window *window = NULL;
    joules_result result;
    int64_t start_ns = session_now_ns(meter);
    joules_window_begin(meter, "minute", &window);
    session_wait(meter, &(struct wakeup){0}, 0, start_ns + 60 * NS_PER_S);
    joules_window_end(window);
    assert_int_equal(joules_window_wait(window, JOULES_FOREVER, &result, NULL), 0);
    assert_true(result.settled && result.complete);
    assert_float_equal(result.energy_j, 60 * 400, 60 * 4);
    joules_window_release(window);
    int64_t second = session_wall_ns(meter, start_ns) / NS_PER_S;
    joules_meter_close(meter);

    static char row[1 << 16];
    int samples = 0;
    while (fgets(row, sizeof row, record)) {
        const char *field = strstr(row, "\"second\":");
        if (!field)
            continue;
        assert_int_equal(strtoll(strchr(field, ':') + 1, NULL, 10), second + samples++);
        assert_non_null(strstr(row, "temperature_c"));
    }
    assert_int_equal(samples, 61);
    assert_non_null(strstr(row, "session_end"));
    fclose(record);
    joules_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_pass_virtual_time_and_the_record_follows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
