/* Compiles only if src/sensor/nvml_api.h agrees with NVIDIA's nvml.h. */
#include "sensor/nvml_api.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS /* Declares the older versions of calls too. */
#include <nvml.h>
#include <stddef.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define SAME_TYPE(ours, theirs) __builtin_types_compatible_p(ours, theirs)

#define CHECK_CONSTANT(name, value) _Static_assert((long)NV_##name == (long)NVML_##name, #name);
NV_CONSTANTS(CHECK_CONSTANT)

#define CHECK_REASON(name, value)                                                                  \
    _Static_assert(NV_REASON_##name == nvmlClocksThrottleReason##name, #name);
NV_REASONS(CHECK_REASON)
_Static_assert(NV_TEMPERATURE_VERSION == nvmlTemperature_v1, "nvmlTemperature_v1");

#define CHECK_LAYOUT(ours, theirs)                                                                 \
    _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #ours)
#define MEMBER_TYPE(type, member) __typeof__(((type *)0)->member)
#define CHECK_PLACE(ours, member, theirs, their_member)                                            \
    _Static_assert(offsetof(ours, member) == offsetof(theirs, their_member), #member)
#define CHECK_MEMBER(ours, member, theirs, their_member)                                           \
    CHECK_PLACE(ours, member, theirs, their_member);                                               \
    _Static_assert(SAME_TYPE(MEMBER_TYPE(ours, member), MEMBER_TYPE(theirs, their_member)), #member)

CHECK_LAYOUT(union nv_value, nvmlValue_t);
CHECK_MEMBER(union nv_value, as_double, nvmlValue_t, dVal);
CHECK_MEMBER(union nv_value, as_uint, nvmlValue_t, uiVal);
CHECK_MEMBER(union nv_value, as_ulong, nvmlValue_t, ulVal);
CHECK_MEMBER(union nv_value, as_ullong, nvmlValue_t, ullVal);
CHECK_MEMBER(union nv_value, as_llong, nvmlValue_t, sllVal);
CHECK_MEMBER(union nv_value, as_int, nvmlValue_t, siVal);
CHECK_MEMBER(union nv_value, as_ushort, nvmlValue_t, usVal);

CHECK_LAYOUT(struct nv_field, nvmlFieldValue_t);
CHECK_MEMBER(struct nv_field, id, nvmlFieldValue_t, fieldId);
CHECK_MEMBER(struct nv_field, scope, nvmlFieldValue_t, scopeId);
CHECK_MEMBER(struct nv_field, wall_us, nvmlFieldValue_t, timestamp);
CHECK_MEMBER(struct nv_field, latency_us, nvmlFieldValue_t, latencyUsec);
CHECK_MEMBER(struct nv_field, value_type, nvmlFieldValue_t, valueType);
CHECK_MEMBER(struct nv_field, status, nvmlFieldValue_t, nvmlReturn);
CHECK_PLACE(struct nv_field, value, nvmlFieldValue_t, value);

CHECK_LAYOUT(struct nv_sample, nvmlSample_t);
CHECK_MEMBER(struct nv_sample, wall_us, nvmlSample_t, timeStamp);
CHECK_PLACE(struct nv_sample, value, nvmlSample_t, sampleValue);

CHECK_LAYOUT(struct nv_utilization, nvmlUtilization_t);
CHECK_MEMBER(struct nv_utilization, gpu_pct, nvmlUtilization_t, gpu);
CHECK_MEMBER(struct nv_utilization, memory_pct, nvmlUtilization_t, memory);

CHECK_LAYOUT(struct nv_memory, nvmlMemory_t);
CHECK_MEMBER(struct nv_memory, total_bytes, nvmlMemory_t, total);
CHECK_MEMBER(struct nv_memory, free_bytes, nvmlMemory_t, free);
CHECK_MEMBER(struct nv_memory, used_bytes, nvmlMemory_t, used);

CHECK_LAYOUT(nv_temperature, nvmlTemperature_t);
CHECK_MEMBER(nv_temperature, version, nvmlTemperature_t, version);
CHECK_MEMBER(nv_temperature, sensor, nvmlTemperature_t, sensorType);
CHECK_MEMBER(nv_temperature, celsius, nvmlTemperature_t, temperature);

CHECK_LAYOUT(struct nv_old_process, nvmlProcessInfo_v1_t);
CHECK_MEMBER(struct nv_old_process, pid, nvmlProcessInfo_v1_t, pid);
CHECK_MEMBER(struct nv_old_process, memory_bytes, nvmlProcessInfo_v1_t, usedGpuMemory);

CHECK_LAYOUT(struct nv_process, nvmlProcessInfo_v2_t);
CHECK_MEMBER(struct nv_process, pid, nvmlProcessInfo_v2_t, pid);
CHECK_MEMBER(struct nv_process, memory_bytes, nvmlProcessInfo_v2_t, usedGpuMemory);

CHECK_LAYOUT(struct nv_pci, nvmlPciInfo_t);
CHECK_MEMBER(struct nv_pci, domain, nvmlPciInfo_t, domain);
CHECK_MEMBER(struct nv_pci, bus, nvmlPciInfo_t, bus);
CHECK_MEMBER(struct nv_pci, device, nvmlPciInfo_t, device);

/* The structs are now known to be alike, so NVIDIA's may stand for ours in the prototypes. */
#define nv_field nvmlFieldValue_st
#define nv_sample nvmlSample_st
#define nv_utilization nvmlUtilization_st
#define nv_pci nvmlPciInfo_st
#define nv_memory nvmlMemory_st
#define nv_temperature nvmlTemperature_t
#define nv_old_process nvmlProcessInfo_v1_st
#define nv_process nvmlProcessInfo_v2_st

#define CHECK_FUNCTION(member, symbol, ...)                                                        \
    _Static_assert(SAME_TYPE(nv_status(__VA_ARGS__), __typeof__(symbol)), #symbol);
NV_FUNCTIONS(CHECK_FUNCTION)
_Static_assert(SAME_TYPE(MEMBER_TYPE(struct nv_api, error_string), __typeof__(&nvmlErrorString)),
               "nvmlErrorString");
