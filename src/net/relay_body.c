/* Zeus 0.13 and older send their arguments as JSON. */
#include "net/relay_request.h"

#include <jansson.h>
#include <string.h>

int body_to_query(const char *body, size_t length, struct text *query, const char **why)
{
    json_t *object = json_loadb(body, length, JSON_REJECT_DUPLICATES, NULL), *value = NULL;
    bool valid = json_is_object(object);
    const char *key = NULL;
    json_object_foreach(object, key, value)
    {
        valid &= key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")] == '\0' &&
                 (json_is_boolean(value) || json_is_integer(value));
        text_printf(query, "%s%s=", query->length > 0 ? "&" : "", key);
        if (json_is_integer(value))
            text_printf(query, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        else
            text_add(query, json_is_true(value) ? "true" : "false");
    }
    json_decref(object);
    *why = "the body must be a JSON object of this route's switches and whole numbers";
    return valid ? 0 : 400;
}
