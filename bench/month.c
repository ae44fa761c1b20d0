/* The meter's memory over 30 days on the virtual clock, with a step and a phase every minute. */
#include "base/duration.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <malloc.h>
#include <stdio.h>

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

int main(void)
{
    static const struct world world = {act};
    joules_config *config = NULL;
    if (joules_config_new(&config) != 0)
        return 1;
    virtual_begin(&world);
    meter = virtual_open(config);
    int64_t start_ns = virtual_clock.now_ns();
    for (int day = 1; day <= 30; day++) {
        virtual_run(meter, start_ns + day * DAY_NS);
        struct mallinfo2 heap = mallinfo2();
        if (day == 1 || day == 30)
            printf("heap after virtual day %d (KiB)\t%zu\n", day,
                   (heap.uordblks + heap.hblkhd) / 1024);
    }
    return 0;
}
