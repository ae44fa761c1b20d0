/* NVIDIA GPUs through NVML: the raw reads. */
#include "base/duration.h"
#include "sensor/nvml_controls.h"
#include "sensor/nvml_gpus.h"
#include "sensor/nvml_telemetry.h"
#include "sensor/shortage.h"

#include <math.h>
#include <stdlib.h>

static const char *const counter_routes[] = {"call", "field 83", "field 191", NULL};
static const unsigned counter_fields[] = {0, NV_FI_DEV_TOTAL_ENERGY_CONSUMPTION, NV_FI_DEV_ENERGY};

static void nvml_close(void *state)
{
    struct nv_driver *driver = state;
    nv_stop(&driver->api);
    free(driver->gpus);
    free(driver);
}

static void *nvml_open(struct discovery *found)
{
    struct nv_driver *driver = shortage_check(calloc(1, sizeof *driver));
    if (!driver || !nv_start(&driver->api, found->sysfs_root, &found->notices)) {
        free(driver);
        return NULL;
    }
    found->progress++;
    nv_find_gpus(driver, found);
    if (found->channel_count > 0)
        return driver;
    nvml_close(driver);
    return NULL;
}

static _Thread_local nv_status last_read_status;

static void nvml_explain_read(void *state, struct text *why)
{
    const struct nv_driver *driver = state;
    if (last_read_status == NV_SUCCESS)
        text_add(why, "the driver gave 0, or an impossible value");
    else
        text_printf(why, "NVML error %u: %s", last_read_status,
                    nv_describe(&driver->api, last_read_status));
}

static enum read_status outcome(nv_status status)
{
    last_read_status = status;
    switch (status) {
    case NV_SUCCESS:
        return READ_OK;
    case NV_ERROR_INVALID_ARGUMENT: /* A field or scope that is newer than the driver. */
    case NV_ERROR_NOT_SUPPORTED:
    case NV_ERROR_NO_PERMISSION:
    case NV_ERROR_FUNCTION_NOT_FOUND:
    case NV_ERROR_DEPRECATED:
        return READ_UNSUPPORTED;
    default:
        return nv_is_lost(status) ? READ_LOST : READ_FAILED;
    }
}

/* NaN unless it is a possible power or energy. A double counts millijoules exactly for ages. */
static double quantity(unsigned type, union nv_value value)
{
    double number = NAN;
    switch (type) {
    case NV_VALUE_TYPE_DOUBLE:
        number = value.as_double;
        break;
    case NV_VALUE_TYPE_UNSIGNED_INT:
        number = value.as_uint;
        break;
    case NV_VALUE_TYPE_UNSIGNED_LONG:
        number = (double)value.as_ulong;
        break;
    case NV_VALUE_TYPE_UNSIGNED_LONG_LONG:
        number = (double)value.as_ullong;
        break;
    case NV_VALUE_TYPE_SIGNED_LONG_LONG:
        number = (double)value.as_llong;
        break;
    case NV_VALUE_TYPE_SIGNED_INT:
        number = value.as_int;
        break;
    case NV_VALUE_TYPE_UNSIGNED_SHORT:
        number = value.as_ushort;
        break;
    default:
        break;
    }
    return number >= 0 && number < 0x1p63 ? number : NAN;
}

static enum read_status read_field(const struct nv_api *api, const struct nv_gpu *gpu, unsigned id,
                                   unsigned scope, double *value)
{
    /* A driver that skips a field it does not know leaves this status in place. */
    struct nv_field field = {.id = id, .scope = scope, .status = NV_ERROR_NOT_SUPPORTED};
    nv_status status = NV_CALL(api, fields, gpu->device, 1, &field);
    if (status == NV_SUCCESS)
        status = field.status;
    enum read_status result = outcome(status);
    if (result != READ_OK)
        return result;
    *value = quantity(field.value_type, field.value);
    return isnan(*value) ? READ_FAILED : READ_OK;
}

static enum read_status read_usage(const struct nv_api *api, const struct nv_gpu *gpu,
                                   double *power_mw)
{
    unsigned usage_mw = 0;
    nv_status status = NV_CALL(api, power, gpu->device, &usage_mw);
    *power_mw = usage_mw;
    return outcome(status);
}

static enum read_status read_instant(const struct nv_api *api, const struct nv_gpu *gpu,
                                     double *power_mw)
{
    enum read_status status =
        read_field(api, gpu, NV_FI_DEV_POWER_INSTANT, NV_POWER_SCOPE_GPU, power_mw);
    if (status == READ_UNSUPPORTED && gpu->model.usage_is_instant)
        return read_usage(api, gpu, power_mw);
    return status;
}

static enum read_status read_average(const struct nv_api *api, const struct nv_gpu *gpu,
                                     double *power_mw)
{
    /* The plain call names no scope, so on a module it cannot be trusted to leave the CPU out. */
    enum read_status status = READ_UNSUPPORTED;
    if (!gpu->model.usage_is_instant && !gpu->model.on_module)
        status = read_usage(api, gpu, power_mw);
    if (status == READ_UNSUPPORTED)
        status = read_field(api, gpu, NV_FI_DEV_POWER_AVERAGE, NV_POWER_SCOPE_GPU, power_mw);
    return status;
}

/* Boards without this sensor may answer 0, and GB300 has only the average. */
static enum read_status read_memory(const struct nv_api *api, const struct nv_gpu *gpu,
                                    double *power_mw)
{
    static const unsigned fields[] = {NV_FI_DEV_POWER_INSTANT, NV_FI_DEV_POWER_AVERAGE};
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        enum read_status status = read_field(api, gpu, fields[i], NV_POWER_SCOPE_MEMORY, power_mw);
        if (status == READ_OK ? *power_mw > 0 : status != READ_UNSUPPORTED)
            return status;
    }
    return READ_UNSUPPORTED;
}

static enum read_status nvml_read_power(void *state, size_t handle, enum power_domain domain,
                                        double *power_w)
{
    const struct nv_driver *driver = state;
    const struct nv_gpu *gpu = &driver->gpus[handle];
    double power_mw = 0;
    enum read_status status = domain == POWER_INSTANT   ? read_instant(&driver->api, gpu, &power_mw)
                              : domain == POWER_AVERAGE ? read_average(&driver->api, gpu, &power_mw)
                                                        : read_memory(&driver->api, gpu, &power_mw);
    if (status == READ_OK)
        *power_w = power_mw / 1e3;
    return status;
}

static enum read_status nvml_read_module(void *state, size_t handle, bool average, double *power_w)
{
    const struct nv_driver *driver = state;
    unsigned field = average ? NV_FI_DEV_POWER_AVERAGE : NV_FI_DEV_POWER_INSTANT;
    double power_mw = 0;
    enum read_status status =
        read_field(&driver->api, &driver->gpus[handle], field, NV_POWER_SCOPE_MODULE, &power_mw);
    *power_w = power_mw / 1e3;
    return status;
}

static enum read_status nvml_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    const struct nv_driver *driver = state;
    const struct nv_gpu *gpu = &driver->gpus[handle];
    /* Grace Hopper's counter includes the CPU and its memory; its successors' may. */
    if (gpu->model.on_module || route >= sizeof counter_fields / sizeof counter_fields[0])
        return READ_UNSUPPORTED;

    unsigned long long energy_mj = 0;
    enum read_status status;
    if (route == 0) {
        status = outcome(NV_CALL(&driver->api, energy, gpu->device, &energy_mj));
    } else {
        double value = 0;
        status = read_field(&driver->api, gpu, counter_fields[route], NV_POWER_SCOPE_GPU, &value);
        energy_mj = status == READ_OK ? (unsigned long long)value : 0;
    }
    if (status == READ_OK)
        *ticks = energy_mj;
    return status;
}

static int by_stamp(const void *left, const void *right)
{
    const struct nv_sample *a = left, *b = right;
    return (a->wall_us > b->wall_us) - (a->wall_us < b->wall_us);
}

/* The driver's buffer is a ring, and it promises neither an order nor to leave out old entries. */
static size_t keep_new(struct nv_sample *samples, unsigned sample_count, unsigned type,
                       int64_t after_wall_ns, struct buffer_entry *entries)
{
    qsort(samples, sample_count, sizeof *samples, by_stamp);
    size_t count = 0;
    for (unsigned i = 0; i < sample_count && count < BUFFER_CAPACITY; i++) {
        double power_mw = quantity(type, samples[i].value);
        if (samples[i].wall_us == 0 || samples[i].wall_us > INT64_MAX / NS_PER_US ||
            isnan(power_mw))
            continue;
        int64_t wall_ns = (int64_t)samples[i].wall_us * NS_PER_US;
        if (wall_ns > after_wall_ns) {
            entries[count++] = (struct buffer_entry){wall_ns, power_mw / 1e3};
            after_wall_ns = wall_ns;
        }
    }
    return count;
}

static enum read_status nvml_read_buffer(void *state, size_t handle, int64_t after_wall_ns,
                                         struct buffer_entry *entries, size_t *count)
{
    const struct nv_driver *driver = state;
    /* Drivers keep 120 entries. Room for several times that saves a call to ask for the size. */
    enum { ROOM = 2 * BUFFER_CAPACITY };
    struct nv_sample samples[ROOM];
    unsigned type = NV_VALUE_TYPE_UNSIGNED_INT, sample_count = ROOM;
    nv_status status =
        NV_CALL(&driver->api, samples, driver->gpus[handle].device, NV_TOTAL_POWER_SAMPLES,
                max_ns(after_wall_ns, 0) / NS_PER_US, &type, &sample_count, samples);
    *count = 0;
    if (status == NV_ERROR_NOT_FOUND)
        return READ_OK;
    if (status != NV_SUCCESS)
        return outcome(status);
    if (sample_count > ROOM)
        return READ_FAILED;
    *count = keep_new(samples, sample_count, type, after_wall_ns, entries);
    return READ_OK;
}

const struct sensor nvml_sensor = {
    .name = "nvml",
    .kinds = 1U << JOULES_KIND_GPU,
    .visibility_variables = (const char *const[]){"CUDA_VISIBLE_DEVICES", NULL},
    .may_hang = true,
    .counter_routes = counter_routes,
    .open = nvml_open,
    .close = nvml_close,
    .read_power = nvml_read_power,
    .read_counter = nvml_read_counter,
    .read_buffer = nvml_read_buffer,
    .read_module = nvml_read_module,
    .explain_read = nvml_explain_read,
    .read_telemetry = nv_read_telemetry,
    .read_processes = nv_read_processes,
    .controls = &nv_controls,
};
