/* What the names in IOReport's energy model stand for, from the M1 to the M5. */
#ifndef JOULES_SENSOR_APPLE_NAMES_H
#define JOULES_SENSOR_APPLE_NAMES_H

#include "joules.h"

/* The first four do not overlap. The others lie inside them, or may. */
enum apple_block {
    APPLE_CPU,
    APPLE_GPU,
    APPLE_ANE,
    APPLE_DRAM,
    APPLE_E_CLUSTER,
    APPLE_P_CLUSTER,
    APPLE_E_CORE,
    APPLE_P_CORE,
    APPLE_E_MANAGER,
    APPLE_P_MANAGER,
    APPLE_GPU_SRAM,
    APPLE_BLOCK_COUNT,
};

struct apple_role {
    enum apple_block block;
    int rank; /* Of a block's channels, those of the lowest rank cover all the others. */
};

/* False for the hundreds of channels that are finer breakdowns, or other blocks. */
bool apple_role_of(const char *name, struct apple_role *role);

#endif
