#include "sensor/relay_control.h"

#include "base/duration.h"
#include "sensor/relay_call.h"
#include "sensor/relay_json.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Longer than our relay lets a request wait, so that none that was given up is carried out. */
#define CONTROL_TIMEOUT_NS (10 * NS_PER_S)

struct exchange {
    struct sockaddr_un address;
    struct reply reply;
    bool by_path; /* zeusd 0.2: the GPU is in the path, and the arguments are JSON. */
    uint64_t gpu;
    struct text arguments;
};

/* NVML writes eight digits of the domain, and sysfs four. */
static bool same_address(const char *theirs, const char *ours)
{
    return strcasecmp(theirs + strspn(theirs, "0"), ours + strspn(ours, "0")) == 0;
}

/* A container numbers its GPUs from 0, so the number serves only where no address is listed. */
static bool find_gpu(const char *discovery, const struct channel *gpu, uint64_t *id)
{
    const char *gpus = value_member(discovery, "gpus"), *item = NULL;
    *id = (uint64_t)gpu->physical_index;
    bool addressed = false;
    for (size_t i = 0; gpu->pci_address[0] && (item = value_item(gpus, i)); i++) {
        char address[32];
        value_string(value_member(item, "pci_address"), address, sizeof address);
        if (address[0] && same_address(address, gpu->pci_address))
            return value_number(value_member(item, "id"), id);
        addressed |= address[0] != '\0';
    }
    return !addressed;
}

static void add_argument(struct exchange *exchange, const char *key, const char *value)
{
    text_printf(&exchange->arguments, exchange->by_path ? "\"%s\":%s," : "%s=%s&", key, value);
}

static void add_number(struct exchange *exchange, const char *key, double number)
{
    char value[24];
    snprintf(value, sizeof value, "%lld", llround(number));
    add_argument(exchange, key, value);
}

static int post(struct exchange *exchange, joules_control control, const joules_range *value)
{
    static const char *const settings[] = {
        [JOULES_CONTROL_POWER_LIMIT] = "power_limit",
        [JOULES_CONTROL_GRAPHICS_CLOCKS] = "gpu_locked_clocks",
        [JOULES_CONTROL_MEMORY_CLOCKS] = "mem_locked_clocks",
        [JOULES_CONTROL_PERSISTENCE] = "persistence_mode",
    };
    if (value && control == JOULES_CONTROL_POWER_LIMIT) {
        add_number(exchange, "power_limit_mw", value->low * 1000);
    } else if (value && control == JOULES_CONTROL_PERSISTENCE) {
        add_argument(exchange, "enabled", value->low != 0 ? "true" : "false");
    } else if (value) {
        add_number(exchange, "min_clock_mhz", value->low);
        add_number(exchange, "max_clock_mhz", value->high);
    }
    char request[256], body[160];
    const char *verb = value ? "set" : "reset", *arguments = text_string(&exchange->arguments);
    unsigned long long gpu = exchange->gpu;
    snprintf(body, sizeof body, "{%s\"block\":true}", arguments);
    if (exchange->by_path)
        snprintf(request, sizeof request, "POST /gpu/%llu/%s_%s", gpu, verb, settings[control]);
    else
        snprintf(request, sizeof request, "POST /gpu/%s_%s?gpu_ids=%llu&%sblock=true", verb,
                 settings[control], gpu, arguments);
    return relay_call(&exchange->address, request, exchange->by_path ? body : NULL,
                      CONTROL_TIMEOUT_NS, &exchange->reply);
}

static int refusal(const struct exchange *exchange, struct text *why)
{
    const struct reply *reply = &exchange->reply;
    char gpu[24], words[400];
    snprintf(gpu, sizeof gpu, "%llu", (unsigned long long)exchange->gpu);
    const char *said = value_member(value_member(reply->body, "errors"), gpu);
    value_string(said ? said : value_member(reply->body, "error"), words, sizeof words);
    if (!words[0])
        snprintf(words, sizeof words, "%s", reply->body);
    text_printf(why, "answered %d: ", reply->status);
    text_add_printable(why, words);
    /* The value was checked against the device's range. zeusd's 404 is a disabled group. */
    return reply->status == 400                          ? JOULES_ENOTSUP
           : reply->status > 400 && reply->status <= 404 ? JOULES_EPERM
                                                         : JOULES_EDRIVER;
}

int relay_write_control(const struct channel *gpu, joules_control control,
                        const joules_range *value, struct text *why)
{
    const char *path = relay_named();
    if (!path)
        return JOULES_EPERM;
    struct exchange exchange = {0};
    int failure = relay_address(path, &exchange.address);
    if (!failure)
        failure = relay_call(&exchange.address, "GET /discover", NULL, CONTROL_TIMEOUT_NS / 5,
                             &exchange.reply);
    exchange.by_path = exchange.reply.status == 404;
    bool sent = !failure && find_gpu(exchange.reply.body, gpu, &exchange.gpu);
    if (sent)
        failure = post(&exchange, control, value);

    int error = 0;
    if (failure || !sent || exchange.reply.status != 200) {
        text_printf(why, "%sthe relay at %s ", why->length > 0 ? "; " : "", path);
        error = sent ? JOULES_EDRIVER : JOULES_EPERM;
        if (failure)
            relay_explain(failure, why);
        else if (!sent)
            text_add(why, "does not serve this GPU");
        else
            error = refusal(&exchange, why);
    }
    text_free(&exchange.reply.bytes);
    text_free(&exchange.arguments);
    return error;
}
