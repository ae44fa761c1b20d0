/*
 * A driver that takes every liberty that NVML's documentation leaves it: most calls are missing,
 * values come in unusual types, and the buffer is an unfiltered ring with unused slots.
 */
#include <stdint.h>
#include <string.h>

enum { SUCCESS = 0, DOUBLE = 0, SIGNED_INT = 5, UNSIGNED_SHORT = 6 };

union value {
    double real;
    int32_t integer;
    uint16_t small;
};

struct field {
    uint32_t id, scope;
    int64_t wall_us, latency_us;
    int32_t type, status;
    union value value;
};

struct sample {
    uint64_t wall_us;
    union value value;
};

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle)
{
    static char boards[1];
    *handle = &boards[index];
    return SUCCESS;
}

/* Fields that it does not know are left as they were. */
int nvmlDeviceGetFieldValues(void *handle, int count, struct field *fields)
{
    (void)handle;
    for (struct field *field = fields; field < fields + count; field++) {
        if (field->id != 185 && field->id != 186 && field->id != 191)
            continue;
        memset(&field->value, 0xff, sizeof field->value);
        field->status = SUCCESS;
        if (field->scope == 2 || field->id == 191) {
            field->type = SIGNED_INT;
            field->value.integer = field->id == 191 ? -5 : 0;
        } else if (field->id == 186) {
            field->type = DOUBLE;
            field->value.real = 123456.0;
        } else {
            field->type = UNSIGNED_SHORT;
            field->value.small = 54321;
        }
    }
    return SUCCESS;
}

int nvmlDeviceGetSamples(void *handle, int kind, uint64_t last_seen_us, int *type, unsigned *count,
                         struct sample *samples)
{
    static const struct sample ring[] = {{3000, {30e3}}, {4000, {40e3}}, {0, {0}},
                                         {1000, {10e3}}, {2000, {20e3}}, {3000, {30e3}}};
    (void)handle, (void)kind, (void)last_seen_us;
    *type = DOUBLE;
    *count = sizeof ring / sizeof *ring;
    memcpy(samples, ring, sizeof ring);
    return SUCCESS;
}
