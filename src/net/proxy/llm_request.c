#include "net/proxy/llm_request.h"

#include "base/json_values.h"

#include <string.h>

#define WITH_USAGE "\"include_usage\":true"

enum llm_api llm_api_of(const char *target)
{
    /* A download that lasts for minutes would otherwise take a share from the real requests. */
    static const struct {
        const char *part;
        enum llm_api api;
    } paths[] = {
        {"/completions", LLM_OPENAI},     {"/api/chat", LLM_OLLAMA},
        {"/api/generate", LLM_OLLAMA},    {"/tokenize", LLM_NO_WORK},
        {"/detokenize", LLM_NO_WORK},     {"/count_tokens", LLM_NO_WORK},
        {"/apply-template", LLM_NO_WORK}, {"/props", LLM_NO_WORK},
        {"/v1/files", LLM_NO_WORK},       {"/api/show", LLM_NO_WORK},
        {"/api/pull", LLM_NO_WORK},       {"/api/push", LLM_NO_WORK},
        {"/api/copy", LLM_NO_WORK},       {"/api/create", LLM_NO_WORK},
        {"/api/blobs", LLM_NO_WORK},
    };
    const char *query = target + strcspn(target, "?");
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const char *found = strstr(target, paths[i].part);
        if (found && found < query && strchr("/?", found[strlen(paths[i].part)]))
            return paths[i].api;
    }
    return LLM_UNKNOWN;
}

static void edit(struct llm_request *request, const char *body, const char *from, const char *to,
                 const char *inserted)
{
    request->offset = (size_t)(from - body);
    request->removed_bytes = (size_t)(to - from);
    request->inserted = inserted;
}

/* Options that the server would refuse are left for it to refuse. */
static void ask_for_usage(struct llm_request *request, const char *body, const char *options)
{
    const char *usage = value_member(options, "include_usage");
    if (!options) {
        const char *first = strchr(body, '{') + 1;
        edit(request, body, first, first, "\"stream_options\":{" WITH_USAGE "},");
    } else if (*options == 'n') {
        edit(request, body, options, value_end(options), "{" WITH_USAGE "}");
    } else if (*options != '{' || value_is_true(value_member(options, "continuous_usage_stats"))) {
        return; /* With that option, asking would put the usage into every chunk. */
    } else if (!usage) {
        edit(request, body, options + 1, options + 1,
             value_is_filled(options) ? WITH_USAGE "," : WITH_USAGE);
    } else if (*usage == 'f' || *usage == 'n') {
        edit(request, body, usage, value_end(usage), "true");
    }
}

struct llm_request llm_request_read(enum llm_api api, const char *body)
{
    enum { MODEL, STREAM, OPTIONS, KEY_COUNT };
    const char *values[KEY_COUNT];
    value_members(body, KEY_COUNT, (const char *const[]){"model", "stream", "stream_options"},
                  values);
    struct llm_request request = {0};
    value_string(values[MODEL], request.model, sizeof request.model);
    if (api == LLM_OPENAI && value_is_true(values[STREAM]))
        ask_for_usage(&request, body, values[OPTIONS]);
    return request;
}
