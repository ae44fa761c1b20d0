/* NVML's constants and layouts, written apart from the product's so that the two can disagree. */
#ifndef NVSIM_ABI_H
#define NVSIM_ABI_H

#include <stdint.h>

enum status {
    SUCCESS = 0,
    UNINITIALISED = 1,
    BAD_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    TOO_SMALL = 7,
    TIMEOUT = 10,
    GPU_LOST = 15,
    WRONG_VERSION = 25,
    UNKNOWN_ERROR = 999,
};

enum { VALUE_UINT = 1, VALUE_U64 = 3 };
enum { SCOPE_GPU, SCOPE_MODULE, SCOPE_MEMORY };
enum { SAMPLES_GPU_POWER = 0, SAMPLES_MODULE_POWER = 7 };
enum { ARCH_VOLTA = 5, ARCH_AMPERE = 7 };

enum {
    FIELD_MEMORY_TEMPERATURE = 82,
    FIELD_TOTAL_ENERGY = 83,
    FIELD_AVERAGE_POWER = 185,
    FIELD_INSTANT_POWER = 186,
    FIELD_MIN_LIMIT = 187,
    FIELD_MAX_LIMIT = 188,
    FIELD_DEFAULT_LIMIT = 189,
    FIELD_ENFORCED_LIMIT = 190,
    FIELD_ENERGY = 191,
};

union value {
    unsigned uint;
    uint64_t u64;
};

struct field {
    unsigned id, scope;
    int64_t wall_us, latency_us;
    int value_type, status;
    union value value;
};

struct sample {
    uint64_t wall_us;
    union value value;
};

struct utilisation {
    unsigned gpu_pct, memory_pct;
};

struct memory_v1 {
    uint64_t total_bytes, free_bytes, used_bytes;
};

struct memory_v2 {
    unsigned version;
    uint64_t total_bytes, reserved_bytes, free_bytes, used_bytes;
};

struct temperature {
    unsigned version;
    int sensor, celsius;
};

struct power_value {
    unsigned version;
    unsigned char scope;
    unsigned power_mw;
};

struct pci_info {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

#define STRUCT_VERSION(type, version) ((unsigned)sizeof(type) | (version) << 24)

_Static_assert(sizeof(struct field) == 40, "FieldValue");
_Static_assert(sizeof(struct sample) == 16, "Sample");
_Static_assert(sizeof(struct pci_info) == 68, "PciInfo");
_Static_assert(STRUCT_VERSION(struct memory_v2, 2) == 0x02000028, "Memory v2");
_Static_assert(STRUCT_VERSION(struct temperature, 1) == 0x0100000C, "Temperature");
_Static_assert(STRUCT_VERSION(struct power_value, 2) == 0x0200000C, "PowerValue");

#endif
