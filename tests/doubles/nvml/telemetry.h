/* Device state other than power, for the entry points of either driver. */
#ifndef NVSIM_TELEMETRY_H
#define NVSIM_TELEMETRY_H

#include "call.h"

enum { CLOCK_GRAPHICS, CLOCK_SM, CLOCK_MEMORY, CLOCK_VIDEO };
enum limit { LIMIT_MIN, LIMIT_MAX, LIMIT_DEFAULT, LIMIT_CURRENT }; /* In the order of the fields. */

struct telemetry {
    bool is_slice, partitioned;
    struct utilisation utilisation;
    struct memory_v2 memory;
    unsigned celsius, clock_mhz[CLOCK_KINDS];
    uint64_t event_reasons;
};

/* These two are parts of a call that has begun. */
struct telemetry telemetry_of(const struct call *call);
int limit_of(const struct call *call, enum limit limit, unsigned *limit_mw);

/* These are whole calls. `result` is only checked for NULL. */
int get_telemetry(void *handle, const void *result, struct telemetry *telemetry);
int get_temperature(void *handle, int sensor, unsigned *celsius);
int get_event_reasons(void *handle, uint64_t *reasons);
int get_processes(void *handle, bool graphics, size_t record_bytes, unsigned *count, void *records);
int set_limit(void *handle, unsigned limit_mw);
int lock_clock(void *handle, int clock, unsigned min_mhz, unsigned max_mhz);

#define PROCESS_LIST(name, graphics, record_bytes)                                                 \
    NVSIM_API int name(void *handle, unsigned *count, void *records)                               \
    {                                                                                              \
        return get_processes(handle, graphics, record_bytes, count, records);                      \
    }

#endif
