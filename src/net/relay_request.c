#include "net/relay_request.h"

#include "base/json.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BIT(place) (1U << (place))

enum {
    LISTS = BIT(CPU_IDS) | BIT(GPU_IDS),
    SWITCHES = BIT(WANTS_CPU) | BIT(WANTS_DRAM) | BIT(BLOCK) | BIT(ENABLED),
    ENERGY = BIT(CPU_IDS) | BIT(WANTS_CPU) | BIT(WANTS_DRAM),
    CHANGE = BIT(GPU_IDS) | BIT(BLOCK),
    LOCK = CHANGE | BIT(MIN_MHZ) | BIT(MAX_MHZ),
    GRAPHICS = BIT(JOULES_CONTROL_GRAPHICS_CLOCKS),
    MEMORY = BIT(JOULES_CONTROL_MEMORY_CLOCKS),
};

static const char *const argument_names[ARGUMENT_COUNT] = {
    [CPU_IDS] = "cpu_ids",         [GPU_IDS] = "gpu_ids",       [WANTS_CPU] = "cpu",
    [WANTS_DRAM] = "dram",         [BLOCK] = "block",           [ENABLED] = "enabled",
    [LIMIT_MW] = "power_limit_mw", [MIN_MHZ] = "min_clock_mhz", [MAX_MHZ] = "max_clock_mhz",
};

static const struct route routes[] = {
    {"/discover", DISCOVER},
    {"/time", TIME},
    {"/cpu/get_cumulative_energy", CPU_ENERGY, false, ENERGY},
    {"/cpu/get_power", CPU_POWER, false, BIT(CPU_IDS)},
    {"/gpu/get_power", GPU_POWER, false, BIT(GPU_IDS)},
    {"/gpu/get_cumulative_energy", GPU_ENERGY, false, BIT(GPU_IDS)},
    {"/gpu/get_power_limit", GPU_LIMIT, false, BIT(GPU_IDS)},
    {"/gpu/get_power_limit_constraints", GPU_LIMIT_RANGE, false, BIT(GPU_IDS)},
    {"/gpu/get_persistence_mode", GPU_PERSISTENCE, false, BIT(GPU_IDS)},
    {"/gpu/set_power_limit", GPU_SET, true, CHANGE | BIT(LIMIT_MW),
     BIT(JOULES_CONTROL_POWER_LIMIT)},
    {"/gpu/set_persistence_mode", GPU_SET, true, CHANGE | BIT(ENABLED),
     BIT(JOULES_CONTROL_PERSISTENCE)},
    {"/gpu/set_gpu_locked_clocks", GPU_SET, true, LOCK, GRAPHICS},
    {"/gpu/set_mem_locked_clocks", GPU_SET, true, LOCK, MEMORY},
    {"/gpu/reset_gpu_locked_clocks", GPU_RESET, true, CHANGE, GRAPHICS},
    {"/gpu/reset_mem_locked_clocks", GPU_RESET, true, CHANGE, MEMORY},
    {"/gpu/reset_locked_clocks", GPU_RESET, true, CHANGE, GRAPHICS | MEMORY},
    {0},
};

bool relay_refuse(struct http_reply *reply, int status, const char *format, ...)
{
    char words[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    reply->status = status;
    reply->type = "application/json";
    text_clear(&reply->body);
    json_begin_object(&reply->body, NULL);
    json_text(&reply->body, "error", words);
    json_end_object(&reply->body);
    return false;
}

/* What follows the digits; NULL if there are none, or too many. */
static const char *parse_number(const char *digits, uint32_t *number)
{
    size_t length = strspn(digits, "0123456789");
    unsigned long long value = strtoull(digits, NULL, 10);
    *number = (uint32_t)value;
    return length > 0 && value <= UINT32_MAX ? digits + length : NULL;
}

static const struct served_list *list_of(const struct relay_devices *devices,
                                         const struct route *route)
{
    return route->arguments & BIT(CPU_IDS) ? &devices->cpus : &devices->gpus;
}

static bool take_list(const struct relay_devices *devices, const struct evkeyval *pair,
                      struct order *order, struct http_reply *reply)
{
    const struct served_list *served = list_of(devices, order->route);
    for (const char *at = pair->value;; at++) {
        uint32_t id = 0;
        at = parse_number(at, &id);
        if (!at || (*at && *at != ','))
            return relay_refuse(reply, 400, "%s must be numbers with commas between", pair->key);
        size_t place = served_find(served, id);
        if (place == served->count)
            return relay_refuse(reply, 400, "%s %u not found", served->noun, id);
        order->chosen |= UINT64_C(1) << place;
        if (!*at)
            return true;
    }
}

static bool take(const struct relay_devices *devices, const struct evkeyval *pair,
                 struct order *order, struct http_reply *reply)
{
    size_t which = 0;
    while (which < ARGUMENT_COUNT && strcmp(argument_names[which], pair->key) != 0)
        which++;
    if (which == ARGUMENT_COUNT || !(order->route->arguments & BIT(which)))
        return relay_refuse(reply, 400, "unknown argument '%.40s'", pair->key);
    if (order->given & BIT(which))
        return relay_refuse(reply, 400, "%s is given twice", pair->key);
    order->given |= BIT(which);
    if (LISTS & BIT(which))
        return take_list(devices, pair, order, reply);
    if (SWITCHES & BIT(which)) {
        order->values[which] = strcmp(pair->value, "true") == 0;
        return order->values[which] || strcmp(pair->value, "false") == 0 ||
               relay_refuse(reply, 400, "%s must be true or false", pair->key);
    }
    const char *end = parse_number(pair->value, &order->values[which]);
    return (end && !*end) || relay_refuse(reply, 400, "%s must be a whole number", pair->key);
}

static bool take_query(const struct relay_devices *devices, const char *query, struct order *order,
                       struct http_reply *reply)
{
    struct evkeyvalq pairs;
    if (strstr(query, "%00") || evhttp_parse_query_str(query, &pairs) != 0)
        return relay_refuse(reply, 400, "the query must be KEY=VALUE pairs with & between");
    bool valid = true;
    for (const struct evkeyval *pair = pairs.tqh_first; valid && pair; pair = pair->next.tqe_next)
        valid = take(devices, pair, order, reply);
    evhttp_clear_headers(&pairs);
    return valid;
}

static bool find_route(const struct http_request *request, struct order *order,
                       struct http_reply *reply)
{
    const struct route *route = routes;
    while (route->path && strcmp(route->path, request->path) != 0)
        route++;
    if (fnmatch("/[cg]pu/[0-9]*", request->path, 0) == 0)
        return relay_refuse(reply, 404, "this route is from an old Zeus; use Zeus 0.16 or later");
    if (!route->path)
        return relay_refuse(reply, 404, "no such route; this relay has no tokens or streams");
    if (route->post != request->post)
        return relay_refuse(reply, 405, "%s takes %s", route->path, route->post ? "POST" : "GET");
    order->route = route;
    return true;
}

bool relay_parse(const struct relay_devices *devices, const struct http_request *request,
                 struct order *order, struct http_reply *reply)
{
    *order = (struct order){.uid = request->uid};
    if (!find_route(request, order, reply) || !take_query(devices, request->query, order, reply))
        return false;

    unsigned missing = order->route->arguments & ~order->given;
    if (!request->post && missing & LISTS) {
        missing &= ~LISTS;
        for (size_t i = 0; i < list_of(devices, order->route)->count; i++)
            order->chosen |= UINT64_C(1) << i;
    }
    return !missing ||
           relay_refuse(reply, 400, "%s is missing", argument_names[__builtin_ctz(missing)]);
}
