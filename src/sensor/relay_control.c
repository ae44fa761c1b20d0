#include "sensor/relay_control.h"

#include "base/duration.h"
#include "base/json_values.h"
#include "sensor/relay_call.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Longer than our relay lets a request wait, so that none that was given up is carried out. */
#define CONTROL_TIMEOUT_NS (10 * NS_PER_S)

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

static int post(const struct sockaddr_un *address, uint64_t gpu, joules_control control,
                const joules_range *value, struct reply *reply)
{
    static const char *const settings[] = {
        [JOULES_CONTROL_POWER_LIMIT] = "power_limit",
        [JOULES_CONTROL_GRAPHICS_CLOCKS] = "gpu_locked_clocks",
        [JOULES_CONTROL_MEMORY_CLOCKS] = "mem_locked_clocks",
        [JOULES_CONTROL_PERSISTENCE] = "persistence_mode",
    };
    char arguments[96] = "", request[256];
    if (value && control == JOULES_CONTROL_POWER_LIMIT)
        snprintf(arguments, sizeof arguments, "power_limit_mw=%lld&", llround(value->low * 1000));
    else if (value && control == JOULES_CONTROL_PERSISTENCE)
        snprintf(arguments, sizeof arguments, "enabled=%s&", value->low != 0 ? "true" : "false");
    else if (value)
        snprintf(arguments, sizeof arguments, "min_clock_mhz=%lld&max_clock_mhz=%lld&",
                 llround(value->low), llround(value->high));
    snprintf(request, sizeof request, "POST /gpu/%s_%s?gpu_ids=%" PRIu64 "&%sblock=true",
             value ? "set" : "reset", settings[control], gpu, arguments);
    return relay_call(address, request, CONTROL_TIMEOUT_NS, reply);
}

static int refusal(const struct reply *reply, uint64_t gpu, struct text *why)
{
    char key[24], words[400];
    snprintf(key, sizeof key, "%" PRIu64, gpu);
    const char *said = value_member(value_member(reply->body, "errors"), key);
    value_string(said ? said : value_member(reply->body, "error"), words, sizeof words);
    if (!words[0])
        snprintf(words, sizeof words, "%s", reply->body);
    text_printf(why, "answered %d: ", reply->status);
    text_add_printable(why, words);
    /* The value is within range, so 400 means unsupported. zeusd gives 404 if controls are off. */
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
    struct sockaddr_un address;
    struct reply reply = {0};
    int failure = relay_address(path, &address);
    if (!failure)
        failure = relay_call(&address, "GET /discover", CONTROL_TIMEOUT_NS / 5, &reply);
    if (!failure && reply_is_outdated(&reply))
        failure = EPROTONOSUPPORT;
    uint64_t id = 0;
    bool sent = !failure && find_gpu(reply.body, gpu, &id);
    if (sent)
        failure = post(&address, id, control, value, &reply);

    int error = 0;
    if (failure || !sent || reply.status != 200) {
        text_printf(why, "%sthe relay at %s ", why->length > 0 ? "; " : "", path);
        error = sent ? JOULES_EDRIVER : JOULES_EPERM;
        if (failure)
            relay_explain(failure, why);
        else if (!sent)
            text_add(why, "does not serve this GPU");
        else
            error = refusal(&reply, id, why);
    }
    text_free(&reply.bytes);
    return error;
}
