/*
 * long_run DAYS: that long on the virtual clock, with a step and a phase every minute. It prints
 * the heap after the first and the last day, and the figures beside the truth.
 */
#include "base/duration.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define DAY_NS (86400 * NS_PER_S)

static joules_meter *meter;

static int64_t act(int64_t now_ns)
{
    static joules_window *step, *phase;
    static int64_t number;
    if (meter) {
        joules_window_end(phase);
        joules_window_end(step);
        joules_window_release(phase);
        joules_window_release(step);
        joules_step_begin(meter, ++number, &step);
        joules_window_begin(meter, number % 2 ? "train" : "evaluate", &phase);
        nvsim_set_power(-1, number % 2 ? 650 : 300);
    }
    return now_ns + 60 * NS_PER_S;
}

static size_t heap_kib(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (heap.uordblks + heap.hblkhd) / 1024;
}

int main(int argc, char **argv)
{
    static const struct world world = {act};
    long days = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    joules_config *config = NULL;
    if (days < 1 || joules_config_new(&config) != 0)
        return 1;
    virtual_begin(&world);
    meter = virtual_open(config);
    int64_t start_ns = virtual_clock.now_ns(), end_ns = start_ns + days * DAY_NS;
    double start_j = nvsim_true_energy_j(-1, start_ns);
    virtual_run(meter, start_ns + DAY_NS);
    printf("first_heap_kib %zu\n", heap_kib());
    virtual_run(meter, end_ns);
    printf("last_heap_kib %zu\n", heap_kib());

    joules_summary run;
    joules_result second;
    meter_summarise(meter, &run, NULL);
    joules_meter_energy(meter, end_ns - 31 * NS_PER_S, end_ns - 30 * NS_PER_S, &second, NULL);
    printf("energy_j %.3f\ntrue_j %.3f\ncomplete %d\nsteps %llu\n", run.total.energy_j,
           nvsim_true_energy_j(-1, end_ns) - start_j, run.total.complete,
           (unsigned long long)run.steps);
    printf("late_second_j %.3f\ntrue_late_second_j %.3f\n", second.energy_j,
           nvsim_true_energy_j(-1, end_ns - 30 * NS_PER_S) -
               nvsim_true_energy_j(-1, end_ns - 31 * NS_PER_S));
    return 0;
}
