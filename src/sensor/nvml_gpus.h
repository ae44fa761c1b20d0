/* Finding the NVIDIA GPUs that the job can use. */
#ifndef JOULES_SENSOR_NVML_GPUS_H
#define JOULES_SENSOR_NVML_GPUS_H

#include "sensor/nvml_api.h"
#include "sensor/nvml_models.h"
#include "sensor/sensor.h"

struct nv_gpu {
    nv_device device;
    nv_status fault; /* Why it could not be opened; or NV_SUCCESS. */
    unsigned nvml_index;
    char uuid[NV_DEVICE_UUID_V2_BUFFER_SIZE];
    char name[96];
    struct nv_model model;
};

/* The back end's state. A channel's handle is its place in `gpus`. */
struct nv_driver {
    struct nv_api api;
    struct nv_gpu *gpus;
    size_t gpu_count;
};

/* Fills in driver->gpus, and adds a channel for each visible one, in CUDA's order. */
void nv_find_gpus(struct nv_driver *driver, struct discovery *found);

/* NaN if unknown. */
double nv_power_limit_w(const struct nv_api *api, nv_device device);

#endif
