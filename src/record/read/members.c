#include "record/read/members.h"

#include "base/secrets.h"
#include "joules.h"

#include <limits.h>
#include <math.h>
#include <string.h>

void member_fault(struct parser *parser, const char *key, const char *fault)
{
    if (parser->problem)
        return;
    snprintf(parser->message, sizeof parser->message, "%s %s", key, fault);
    parser->problem = parser->message;
}

double value_figure(struct parser *parser, const json_t *value, const char *key)
{
    if (!value || json_is_null(value))
        return NAN;
    double figure = json_number_value(value);
    if (json_is_number(value) && figure >= 0 && figure <= 1e18)
        return figure;
    member_fault(parser, key, json_is_number(value) ? "is out of range" : "is not a number");
    return NAN;
}

double member_figure(struct parser *parser, const json_t *object, const char *key)
{
    return value_figure(parser, json_object_get(object, key), key);
}

double member_needed(struct parser *parser, const json_t *object, const char *key)
{
    double figure = member_figure(parser, object, key);
    if (isnan(figure))
        member_fault(parser, key, "is missing");
    return figure;
}

int member_int(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number < INT_MAX ? (int)number : -1;
}

bool member_bool(const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

const char *member_string(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

const char *member_name(struct parser *parser)
{
    const char *name = member_string(parser->root, "name");
    if (*name != '#')
        return name;
    text_clear(&parser->name);
    secrets_add_line(&parser->name, name);
    return text_string(&parser->name);
}

double member_stamp(const json_t *object)
{
    const char *stamp = member_string(object, "ts");
    return stamp_unix_s(stamp, strlen(stamp));
}

unsigned member_throttles(const json_t *object)
{
    const json_t *names = json_object_get(object, "throttle_reasons");
    unsigned reasons = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        for (unsigned reason = 1; name && joules_throttle_name(reason); reason <<= 1)
            reasons |= strcmp(name, joules_throttle_name(reason)) == 0 ? reason : 0;
    }
    return reasons;
}

joules_result member_energy(struct parser *parser, const json_t *object, const char *key)
{
    return (joules_result){
        member_figure(parser, object, key),
        member_figure(parser, object, "error_j"),
        member_figure(parser, object, "duration_s"),
        member_figure(parser, object, "avg_power_w"),
        member_figure(parser, object, "peak_power_w"),
        .units = NAN,
        .energy_per_unit_j = NAN,
        .settled = true,
        .complete = member_bool(object, "complete", true),
    };
}

const char *member_identity(const json_t *entry)
{
    const char *id = member_string(entry, "id");
    return *id ? id : member_string(entry, "uuid");
}

size_t device_of(const struct record *record, const json_t *entry, size_t likely)
{
    const char *id = member_identity(entry);
    int index = *id ? -1 : member_int(entry, "idx");
    if (!*id && index < 0)
        return likely < record->device_count ? likely : record->device_count;
    for (size_t tried = 0; tried < record->device_count; tried++) {
        size_t i = (likely + tried) % record->device_count;
        const struct record_device *device = &record->devices[i];
        if (*id ? strcmp(id, device->id) == 0
                : index == device->index && strcmp(device->kind, "gpu") == 0)
            return i;
    }
    return record->device_count;
}

joules_result result_unknown(void)
{
    return (joules_result){NAN, NAN, NAN, NAN, NAN, NAN, NAN, .settled = true, .complete = true};
}

struct record_device device_unknown(void)
{
    return (struct record_device){"",
                                  "",
                                  "",
                                  "",
                                  "",
                                  -1,
                                  NAN,
                                  .total = result_unknown(),
                                  .estimated_energy_j = NAN,
                                  .other_pid = -1};
}
