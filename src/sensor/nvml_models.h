/* What others have measured of NVIDIA's boards, and no call reports. */
#ifndef JOULES_SENSOR_NVML_MODELS_H
#define JOULES_SENSOR_NVML_MODELS_H

#include <stdbool.h>
#include <stdint.h>

struct nv_model {
    int64_t period_ns;
    int64_t window_ns;
    int64_t filter_ns;
    int64_t slow_period_ns;
    bool is_known;         /* Otherwise its family is a guess. */
    bool usage_is_instant; /* nvmlDeviceGetPowerUsage() is not a 1 s average. */
    bool counter_lossy;
    bool on_module; /* It shares a module with a CPU, which some of its sensors include. */
};

/* `architecture` is NVML's number, or 0 if the driver does not give it. */
struct nv_model nv_model_of(const char *name, unsigned architecture);

/* A reading above this is nonsense. `limit_w` is the highest possible one, or 0 if unknown. */
double nv_most_power_w(const struct nv_model *model, double limit_w);

#endif
