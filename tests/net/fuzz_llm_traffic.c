/* Any bytes as a request's body, and as a reply of each kind, whole and in pieces. */
#include "net/proxy/llm_reply.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static void check(bool holds)
{
    if (!holds)
        abort();
}

static bool equals(const struct text *text, const char *bytes, size_t length)
{
    return text->length == length && memcmp(text_string(text), bytes, length) == 0;
}

/* What jansson reads of an edited request differs in that one option. */
static void check_request(const char *body)
{
    llm_api_of(body);
    struct llm_request request = llm_request_read(LLM_OPENAI, body);
    check(request.offset + request.removed_bytes <= strlen(body));
    /* A key that is spelt with an escape is not recognised. */
    json_t *before = strstr(body, "\\u") ? NULL : json_loads(body, JSON_REJECT_DUPLICATES, NULL);
    const char *model = json_string_value(json_object_get(before, "model"));
    check(!model || strncmp(model, request.model, LLM_NAME_BYTES - 1) == 0);
    if (before && request.inserted) {
        struct text edited = {0};
        text_add_bytes(&edited, body, request.offset);
        text_add(&edited, request.inserted);
        text_add(&edited, body + request.offset + request.removed_bytes);
        if (!json_is_object(json_object_get(before, "stream_options")))
            json_object_set_new(before, "stream_options", json_object());
        json_object_set(json_object_get(before, "stream_options"), "include_usage", json_true());
        json_t *after = json_loads(edited.bytes, JSON_REJECT_DUPLICATES, NULL);
        check(json_is_true(json_object_get(before, "stream")) && json_equal(before, after));
        json_decref(after);
        text_free(&edited);
    }
    json_decref(before);
}

static struct llm_facts read_reply(struct llm_reply reply, const struct text *input, size_t piece,
                                   struct text *out)
{
    for (size_t at = 0; at < input->length; at += piece)
        llm_reply_read(&reply, input->bytes + at,
                       input->length - at < piece ? input->length - at : piece, out);
    llm_reply_end(&reply, out);
    llm_reply_free(&reply);
    return reply.facts;
}

static void check_reply(struct llm_reply reply, const struct text *input)
{
    struct text whole = {0}, pieces = {0};
    struct llm_facts facts = read_reply(reply, input, input->length, &whole);
    struct llm_facts again = read_reply(reply, input, 1 + input->length % 23, &pieces);
    check(equals(&whole, text_string(&pieces), pieces.length));
    check(facts.outputs == again.outputs && facts.prompt_tokens == again.prompt_tokens &&
          facts.output_tokens == again.output_tokens && strcmp(facts.id, again.id) == 0);
    check(facts.cached_tokens <= facts.prompt_tokens && facts.generation_s >= 0);
    bool may_hide = reply.hides_usage && memmem(text_string(input), input->length, "\"usage\"", 7);
    check(may_hide ? whole.length <= input->length
                   : equals(&whole, text_string(input), input->length));
    text_free(&whole);
    text_free(&pieces);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Of its exact size, so that a read past the NUL is caught. */
    char *body = strndup((const char *)data, size);
    check_request(body);
    free(body);
    struct text input = {0};
    text_add_bytes(&input, (const char *)data, size);
    check_reply((struct llm_reply){LLM_OPENAI, LLM_EVENTS}, &input);
    check_reply((struct llm_reply){LLM_OPENAI, LLM_EVENTS, true, true}, &input);
    check_reply((struct llm_reply){LLM_OPENAI, LLM_DOCUMENT}, &input);
    check_reply((struct llm_reply){LLM_OLLAMA, LLM_LINES}, &input);
    text_free(&input);
    return 0;
}
