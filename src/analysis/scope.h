/*
 * The one rule for what is in a total, for a live meter, a report and the metrics alike.
 *
 * A scope is a set of kinds of device. Unless the user gives one, it is the GPUs if there are any,
 * and else every kind that overlaps no other. A device counts if its kind is in the scope, it is no
 * part of another device, and its figure is a measurement.
 */
#ifndef JOULES_ANALYSIS_SCOPE_H
#define JOULES_ANALYSIS_SCOPE_H

#include "sensor/sensor.h"

#define KIND_BIT(kind) (1U << (kind))

/* Every kind that does not overlap another. */
#define SCOPE_ALL (~0U)

/* From names such as "gpu,cpu", and back. */
unsigned scope_parse(const char *names);
struct scope_text {
    char names[40];
} scope_text(unsigned scope);

/* What a total covers unless the user says: the GPUs, if there are any. */
unsigned scope_default(unsigned present);

/* The platform includes the other kinds, so it stays only if it is alone. */
unsigned scope_without_overlap(unsigned kinds);

static inline bool scope_can_count(const joules_device *device)
{
    return !device->inside && !device->estimate;
}

/* A GPU that is no part of another, whether or not it has a sensor. */
static inline bool is_whole_gpu(const joules_device *device)
{
    return device->kind == JOULES_KIND_GPU && !device->inside;
}

static inline bool is_measured_gpu(const joules_device *device)
{
    return is_whole_gpu(device) && !device->estimate;
}

/* The kinds that are measured by channels which could count. See `struct channel` for the flags. */
struct coverage {
    unsigned firm, spare;
    unsigned firm_with_cpu, spare_with_cpu;
    bool led;
};

void coverage_add(struct coverage *coverage, const struct channel *channel);

/* Another back end measures the same thing, and its figure counts in place of this one's. */
bool coverage_replaces(const struct coverage *coverage, const struct channel *channel);

/* `wanted` is the user's scope, or 0 for the default. */
unsigned coverage_scope(const struct coverage *coverage, unsigned wanted);

/* The kinds of a scope that are added up: not the CPU, where another figure includes it. */
unsigned coverage_counted(const struct coverage *coverage, unsigned scope);

/* Whether adding a device to the total and to the GPUs would count some energy twice. */
bool scope_overlaps(const joules_device *devices, const struct channel *const *channels,
                    size_t count, size_t index);

#endif
