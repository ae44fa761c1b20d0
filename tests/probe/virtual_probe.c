/*
 * Probes the first simulated device on a virtual clock, so that the findings are the same on any
 * machine and take no time. Prints the report as JSON and as text, then the fixture.
 *
 *     virtual_probe SECONDS LOAD
 *
 * LOAD is "none", "started" (a square wave, for the second pass) or "already" (from the start).
 */
#include "base/duration.h"
#include "nvsim.h"
#include "probe/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HALF_CYCLE_NS (52 * NS_PER_MS)

extern int64_t (*live_sysfs_clock)(void);

static int64_t time_ns = 1000 * NS_PER_S, cpu_ns, next_flip_ns = INT64_MAX;

static int64_t now_ns(void)
{
    return time_ns;
}

static int64_t wall_ns(void)
{
    return time_ns + 1700000000 * NS_PER_S;
}

static int64_t thread_cpu_ns(void)
{
    return cpu_ns;
}

static void sleep_until(int64_t end_ns)
{
    static bool busy;
    for (; next_flip_ns <= end_ns; next_flip_ns += HALF_CYCLE_NS) {
        time_ns = next_flip_ns;
        busy = !busy;
        nvsim_set_power(-1, busy ? 400 : 100);
    }
    time_ns = max_ns(time_ns, end_ns);
}

static void spin(int64_t length_ns)
{
    cpu_ns += length_ns;
    sleep_until(time_ns + length_ns);
}

int main(int argc, char **argv)
{
    static const struct probe_clock clock = {{now_ns, wall_ns}, thread_cpu_ns, sleep_until};
    static struct probe_capture capture = {.clock = &clock};
    struct hardware hardware;
    struct notices notices = {0};
    live_sysfs_clock = now_ns;
    nvsim_use_clock(now_ns, wall_ns, spin);
    if (argc != 3 || !duration_parse(argv[1], &capture.duration_ns) ||
        hardware_open(&hardware, &notices) != 0 || hardware.port_count == 0)
        return 2;

    capture.port = &hardware.ports[0];
    capture.has_load = strcmp(argv[2], "started") == 0;
    if (strcmp(argv[2], "already") == 0)
        next_flip_ns = time_ns;
    probe_capture_pass(&capture, PASS_FIRST);
    if (capture.has_load) {
        next_flip_ns = time_ns + 3 * NS_PER_S; /* As a framework takes to start. */
        probe_capture_pass(&capture, PASS_LOADED);
    }

    struct text out = {0};
    probe_add_json(&out, &capture);
    text_add(&out, "\n");
    probe_add_text(&out, &capture);
    probe_add_fixture(&out, &(struct probe_capture *){&capture}, 1);
    fputs(text_string(&out), stdout);

    text_free(&out);
    probe_capture_free(&capture);
    notices_free(&notices);
    hardware_close(&hardware);
    return 0;
}
