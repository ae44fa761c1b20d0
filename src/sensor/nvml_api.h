/*
 * The part of NVIDIA's management library that joules uses, declared here so that building needs no
 * toolkit. tests/sensor/nvml_declarations.c holds every line of this against NVIDIA's nvml.h.
 */
#ifndef JOULES_SENSOR_NVML_API_H
#define JOULES_SENSOR_NVML_API_H

#include "base/notices.h"

/* Each is NVIDIA's constant of the same name, with NVML_ for NV_. */
#define NV_CONSTANTS(X)                                                                            \
    X(SUCCESS, 0)                                                                                  \
    X(ERROR_INVALID_ARGUMENT, 2)                                                                   \
    X(ERROR_NOT_SUPPORTED, 3)                                                                      \
    X(ERROR_NO_PERMISSION, 4)                                                                      \
    X(ERROR_NOT_FOUND, 6)                                                                          \
    X(ERROR_INSUFFICIENT_SIZE, 7)                                                                  \
    X(ERROR_INSUFFICIENT_POWER, 8)                                                                 \
    X(ERROR_DRIVER_NOT_LOADED, 9)                                                                  \
    X(ERROR_FUNCTION_NOT_FOUND, 13)                                                                \
    X(ERROR_GPU_IS_LOST, 15)                                                                       \
    X(ERROR_RESET_REQUIRED, 16)                                                                    \
    X(ERROR_OPERATING_SYSTEM, 17)                                                                  \
    X(ERROR_LIB_RM_VERSION_MISMATCH, 18)                                                           \
    X(ERROR_DEPRECATED, 26)                                                                        \
    X(ERROR_GPU_NOT_FOUND, 28)                                                                     \
    X(ERROR_UNKNOWN, 999)                                                                          \
    X(DEVICE_ARCH_VOLTA, 5)                                                                        \
    X(DEVICE_ARCH_TURING, 6)                                                                       \
    X(DEVICE_ARCH_AMPERE, 7)                                                                       \
    X(DEVICE_ARCH_ADA, 8)                                                                          \
    X(CLOCK_GRAPHICS, 0)                                                                           \
    X(CLOCK_MEM, 2)                                                                                \
    X(TEMPERATURE_GPU, 0)                                                                          \
    X(DEVICE_MIG_ENABLE, 1)                                                                        \
    X(DEVICE_UUID_V2_BUFFER_SIZE, 96)                                                              \
    X(FI_DEV_TOTAL_ENERGY_CONSUMPTION, 83)                                                         \
    X(FI_DEV_POWER_AVERAGE, 185)                                                                   \
    X(FI_DEV_POWER_INSTANT, 186)                                                                   \
    X(FI_DEV_ENERGY, 191)                                                                          \
    X(POWER_SCOPE_GPU, 0)                                                                          \
    X(POWER_SCOPE_MODULE, 1)                                                                       \
    X(POWER_SCOPE_MEMORY, 2)                                                                       \
    X(TOTAL_POWER_SAMPLES, 0)                                                                      \
    X(VALUE_TYPE_DOUBLE, 0)                                                                        \
    X(VALUE_TYPE_UNSIGNED_INT, 1)                                                                  \
    X(VALUE_TYPE_UNSIGNED_LONG, 2)                                                                 \
    X(VALUE_TYPE_UNSIGNED_LONG_LONG, 3)                                                            \
    X(VALUE_TYPE_SIGNED_LONG_LONG, 4)                                                              \
    X(VALUE_TYPE_SIGNED_INT, 5)                                                                    \
    X(VALUE_TYPE_UNSIGNED_SHORT, 6)

#define NV_CONSTANT(name, value) NV_##name = (value),
enum { NV_CONSTANTS(NV_CONSTANT) };
#undef NV_CONSTANT

/* Each is NVIDIA's nvmlClocksThrottleReason of that name. */
#define NV_REASONS(X)                                                                              \
    X(GpuIdle, 0x1)                                                                                \
    X(ApplicationsClocksSetting, 0x2)                                                              \
    X(SwPowerCap, 0x4)                                                                             \
    X(HwSlowdown, 0x8)                                                                             \
    X(SyncBoost, 0x10)                                                                             \
    X(SwThermalSlowdown, 0x20)                                                                     \
    X(HwThermalSlowdown, 0x40)                                                                     \
    X(HwPowerBrakeSlowdown, 0x80)                                                                  \
    X(DisplayClockSetting, 0x100)

#define NV_REASON(name, value) NV_REASON_##name = (value),
enum { NV_REASONS(NV_REASON) };
#undef NV_REASON

typedef struct nvmlDevice_st *nv_device;
typedef unsigned nv_status;

union nv_value {
    double as_double;
    unsigned as_uint;
    unsigned long as_ulong;
    unsigned long long as_ullong;
    long long as_llong;
    int as_int;
    unsigned short as_ushort;
};

struct nv_field {
    unsigned id;
    unsigned scope;
    long long wall_us;
    long long latency_us;
    unsigned value_type;
    nv_status status;
    union nv_value value;
};

struct nv_sample {
    unsigned long long wall_us;
    union nv_value value;
};

struct nv_utilization {
    unsigned gpu_pct;
    unsigned memory_pct;
};

struct nv_memory {
    unsigned long long total_bytes;
    unsigned long long free_bytes;
    unsigned long long used_bytes;
};

enum { NV_TEMPERATURE_VERSION = 0x0100000C };

typedef struct {
    unsigned version;
    unsigned sensor;
    int celsius;
} nv_temperature;

/* Each version of the process calls fills records of its own length. */
struct nv_old_process {
    unsigned pid;
    unsigned long long memory_bytes;
};

struct nv_process {
    unsigned pid;
    unsigned long long memory_bytes; /* All ones if unknown. */
    unsigned gpu_instance;
    unsigned compute_instance;
};

struct nv_pci {
    char legacy_address[16];
    unsigned domain, bus, device;
    unsigned device_id, subsystem_id;
    char address[32];
};

/* Our name, NVIDIA's, and the parameters. Each returns an nv_status. */
#define NV_FUNCTIONS(X)                                                                            \
    X(init, nvmlInit_v2, void)                                                                     \
    X(shutdown, nvmlShutdown, void)                                                                \
    X(driver_version, nvmlSystemGetDriverVersion, char *, unsigned)                                \
    X(count, nvmlDeviceGetCount_v2, unsigned *)                                                    \
    X(handle, nvmlDeviceGetHandleByIndex_v2, unsigned, nv_device *)                                \
    X(name, nvmlDeviceGetName, nv_device, char *, unsigned)                                        \
    X(uuid, nvmlDeviceGetUUID, nv_device, char *, unsigned)                                        \
    X(architecture, nvmlDeviceGetArchitecture, nv_device, unsigned *)                              \
    X(enforced_limit, nvmlDeviceGetEnforcedPowerLimit, nv_device, unsigned *)                      \
    X(limit, nvmlDeviceGetPowerManagementLimit, nv_device, unsigned *)                             \
    X(limit_range, nvmlDeviceGetPowerManagementLimitConstraints, nv_device, unsigned *,            \
      unsigned *)                                                                                  \
    X(power, nvmlDeviceGetPowerUsage, nv_device, unsigned *)                                       \
    X(energy, nvmlDeviceGetTotalEnergyConsumption, nv_device, unsigned long long *)                \
    X(fields, nvmlDeviceGetFieldValues, nv_device, int, struct nv_field *)                         \
    X(samples, nvmlDeviceGetSamples, nv_device, unsigned, unsigned long long, unsigned *,          \
      unsigned *, struct nv_sample *)                                                              \
    X(utilization, nvmlDeviceGetUtilizationRates, nv_device, struct nv_utilization *)              \
    X(memory, nvmlDeviceGetMemoryInfo, nv_device, struct nv_memory *)                              \
    X(temperature, nvmlDeviceGetTemperatureV, nv_device, nv_temperature *)                         \
    X(old_temperature, nvmlDeviceGetTemperature, nv_device, unsigned, unsigned *)                  \
    X(clock, nvmlDeviceGetClockInfo, nv_device, unsigned, unsigned *)                              \
    X(reasons, nvmlDeviceGetCurrentClocksEventReasons, nv_device, unsigned long long *)            \
    X(old_reasons, nvmlDeviceGetCurrentClocksThrottleReasons, nv_device, unsigned long long *)     \
    X(compute_processes, nvmlDeviceGetComputeRunningProcesses_v2, nv_device, unsigned *,           \
      struct nv_process *)                                                                         \
    X(graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v2, nv_device, unsigned *,         \
      struct nv_process *)                                                                         \
    X(old_compute_processes, nvmlDeviceGetComputeRunningProcesses, nv_device, unsigned *,          \
      struct nv_old_process *)                                                                     \
    X(old_graphics_processes, nvmlDeviceGetGraphicsRunningProcesses, nv_device, unsigned *,        \
      struct nv_old_process *)                                                                     \
    X(process_name, nvmlSystemGetProcessName, unsigned, char *, unsigned)                          \
    X(pci, nvmlDeviceGetPciInfo_v3, nv_device, struct nv_pci *)                                    \
    X(default_limit, nvmlDeviceGetPowerManagementDefaultLimit, nv_device, unsigned *)              \
    X(set_limit, nvmlDeviceSetPowerManagementLimit, nv_device, unsigned)                           \
    X(lock_graphics, nvmlDeviceSetGpuLockedClocks, nv_device, unsigned, unsigned)                  \
    X(unlock_graphics, nvmlDeviceResetGpuLockedClocks, nv_device)                                  \
    X(lock_memory, nvmlDeviceSetMemoryLockedClocks, nv_device, unsigned, unsigned)                 \
    X(unlock_memory, nvmlDeviceResetMemoryLockedClocks, nv_device)                                 \
    X(memory_clocks, nvmlDeviceGetSupportedMemoryClocks, nv_device, unsigned *, unsigned *)        \
    X(graphics_clocks, nvmlDeviceGetSupportedGraphicsClocks, nv_device, unsigned, unsigned *,      \
      unsigned *)                                                                                  \
    X(persistence, nvmlDeviceGetPersistenceMode, nv_device, unsigned *)                            \
    X(set_persistence, nvmlDeviceSetPersistenceMode, nv_device, unsigned)                          \
    X(mig_mode, nvmlDeviceGetMigMode, nv_device, unsigned *, unsigned *)                           \
    X(mig_slots, nvmlDeviceGetMaxMigDeviceCount, nv_device, unsigned *)                            \
    X(mig_handle, nvmlDeviceGetMigDeviceHandleByIndex, nv_device, unsigned, nv_device *)

/* Any member may be NULL, so call through NV_CALL. */
struct nv_api {
#define NV_MEMBER(member, symbol, ...) nv_status (*(member))(__VA_ARGS__);
    NV_FUNCTIONS(NV_MEMBER)
#undef NV_MEMBER
    const char *(*error_string)(nv_status);
};

#define NV_CALL(api, member, ...)                                                                  \
    ((api)->member ? (api)->member(__VA_ARGS__) : (nv_status)NV_ERROR_FUNCTION_NOT_FOUND)

static inline bool nv_is_lost(nv_status status)
{
    return status == NV_ERROR_GPU_IS_LOST || status == NV_ERROR_RESET_REQUIRED ||
           status == NV_ERROR_GPU_NOT_FOUND;
}

/* Loads and initialises the library. On failure, a notice says why. */
bool nv_start(struct nv_api *api, const char *sysfs_root, struct notices *notices);
void nv_stop(const struct nv_api *api);

/* The driver's words for a status. */
const char *nv_describe(const struct nv_api *api, nv_status status);

#endif
