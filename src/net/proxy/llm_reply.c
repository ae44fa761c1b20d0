#include "net/proxy/llm_reply.h"

#include "base/ascii.h"
#include "base/json_values.h"
#include "base/numbers.h"

#include <string.h>

/* Anything larger is no count of tokens, and would spoil every sum and the fit. */
#define MOST_TOKENS UINT32_MAX
#define LONGEST_GENERATION_S 1e6

/* ---- What one object says ---- */

static bool read_count(const char *value, uint64_t *count)
{
    uint64_t number = 0;
    if (!value_number(value, &number) || number > MOST_TOKENS)
        return false;
    *count = number;
    return true;
}

static void read_generation_time(struct llm_facts *facts, const char *value, double unit_s)
{
    double time_s = value && is_digit(*value) ? number_parse(value, NULL) * unit_s : 0;
    if (time_s > 0 && time_s < LONGEST_GENERATION_S)
        facts->generation_s = time_s;
}

static void read_name(char name[LLM_NAME_BYTES], const char *value)
{
    if (!name[0])
        value_string(value, name, LLM_NAME_BYTES);
}

static void read_prompt(struct llm_facts *facts, const char *tokens, const char *cached)
{
    if (!read_count(tokens, &facts->prompt_tokens))
        return;
    facts->has_prompt = true;
    facts->has_cached |= read_count(cached, &facts->cached_tokens);
    if (facts->cached_tokens > facts->prompt_tokens)
        facts->cached_tokens = facts->prompt_tokens;
}

static bool has_output(const char *message)
{
    static const char *const keys[] = {"content", "reasoning_content", "reasoning",    "thinking",
                                       "refusal", "tool_calls",        "function_call"};
    enum { KEY_COUNT = sizeof keys / sizeof *keys };
    const char *values[KEY_COUNT];
    value_members(message, KEY_COUNT, keys, values);
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (value_is_filled(values[i]))
            return true;
    return false;
}

static void read_ollama(struct llm_facts *facts, const char *object)
{
    enum { MODEL, MESSAGE, RESPONSE, THINKING, DONE, ERROR, KEY_COUNT };
    const char *values[KEY_COUNT];
    value_members(
        object, KEY_COUNT,
        (const char *const[]){"model", "message", "response", "thinking", "done", "error"}, values);
    read_name(facts->model, values[MODEL]);
    facts->has_error |= value_is_filled(values[ERROR]);
    facts->outputs += value_is_filled(values[RESPONSE]) || value_is_filled(values[THINKING]) ||
                      has_output(values[MESSAGE]);
    if (!value_is_true(values[DONE]))
        return;
    facts->has_finished = facts->is_over = true;
    read_prompt(facts, value_member(object, "prompt_eval_count"),
                value_member(object, "prompt_eval_cached_count"));
    facts->has_output |= read_count(value_member(object, "eval_count"), &facts->output_tokens);
    read_generation_time(facts, value_member(object, "eval_duration"), 1e-9);
}

struct choices_seen {
    bool finishes; /* One of them does. */
    bool has_news; /* One of them has something for the client. */
};

static struct choices_seen read_choices(struct llm_facts *facts, const char *choices)
{
    enum { DELTA, TEXT, REASON, KEY_COUNT };
    struct choices_seen seen = {0};
    for (const char *choice = value_item(choices, 0); choice;) {
        const char *values[KEY_COUNT], *end = value_end(choice);
        value_members(choice, KEY_COUNT, (const char *const[]){"delta", "text", "finish_reason"},
                      values);
        facts->outputs += value_is_filled(values[TEXT]) || has_output(values[DELTA]);
        seen.finishes |= value_is_filled(values[REASON]);
        seen.has_news |=
            seen.finishes || value_is_filled(values[TEXT]) || value_is_filled(values[DELTA]);
        choice = end && *end == ',' ? end + 1 : NULL;
    }
    return seen;
}

/* llama.cpp's. In a stream, each choice gives its own when it ends, and they share one prompt. */
static void read_timings(struct llm_facts *facts, const char *timings, bool is_last)
{
    uint64_t computed = 0, cached = 0, predicted = 0;
    bool has_cached = read_count(value_member(timings, "cache_n"), &cached);
    if (!facts->has_prompt && read_count(value_member(timings, "prompt_n"), &computed)) {
        facts->prompt_tokens = computed + cached;
        facts->cached_tokens = cached;
        facts->has_cached = has_cached;
        facts->has_prompt = true;
    }
    if (is_last && read_count(value_member(timings, "predicted_n"), &predicted)) {
        facts->output_tokens += predicted;
        facts->has_output = true;
        read_generation_time(facts, value_member(timings, "predicted_ms"), 1e-3);
    }
}

static void read_openai(struct llm_reply *reply, const char *object)
{
    enum { CHOICES, ID, MODEL, USAGE, TIMINGS, PROGRESS, METRICS, ERROR, KEY_COUNT };
    const char *values[KEY_COUNT];
    value_members(object, KEY_COUNT,
                  (const char *const[]){"choices", "id", "model", "usage", "timings",
                                        "prompt_progress", "metrics", "error"},
                  values);
    struct llm_facts *facts = &reply->facts;
    facts->has_error |= value_is_filled(values[ERROR]);
    bool has_usage = value_is_filled(values[USAGE]);
    if (!values[CHOICES] && !(has_usage && facts->has_finished))
        return;
    read_name(facts->id, values[ID]);
    read_name(facts->model, values[MODEL]);
    struct choices_seen seen = read_choices(facts, values[CHOICES]);
    facts->has_finished |= seen.finishes;
    /* Some servers put an empty choice beside the usage. */
    reply->is_usage = has_usage && !value_is_filled(values[ERROR]) &&
                      (facts->has_finished ? !seen.has_news : !value_is_filled(values[CHOICES]));
    reply->is_finish = seen.finishes && !values[TIMINGS];
    bool is_last = seen.finishes || reply->is_usage || reply->framing == LLM_DOCUMENT;

    /* The timings beside a report of progress are left over from another request. */
    const char *timings = values[PROGRESS] ? NULL : values[TIMINGS], *usage = values[USAGE];
    if (timings)
        read_timings(facts, timings, is_last);
    if (timings && reply->is_usage && reply->finish.length > 0)
        text_add_bytes(&reply->timings, timings, (size_t)(value_end(timings) - timings));
    read_generation_time(facts, value_member(values[METRICS], "generation_time_ms"), 1e-3);
    if (!has_usage)
        return;
    if (!timings || !facts->has_prompt || reply->framing == LLM_DOCUMENT)
        read_prompt(facts, value_member(usage, "prompt_tokens"),
                    value_member(value_member(usage, "prompt_tokens_details"), "cached_tokens"));
    if ((is_last || facts->has_finished) &&
        (!timings || !facts->has_output || reply->framing == LLM_DOCUMENT))
        facts->has_output |=
            read_count(value_member(usage, "completion_tokens"), &facts->output_tokens);
}

static void read_object(struct llm_reply *reply, const char *object)
{
    if (reply->api == LLM_OLLAMA)
        read_ollama(&reply->facts, object);
    else
        read_openai(reply, object);
}

/* ---- Events and lines ---- */

static void add_text(struct text *out, const struct text *text)
{
    text_add_bytes(out, text_string(text), text->length);
}

static void pass_finish(struct llm_reply *reply, struct text *out)
{
    if (reply->finish.length == 0)
        return;
    const char *finish = reply->finish.bytes, *brace = strrchr(finish, '}');
    size_t before = brace && reply->timings.length > 0 ? (size_t)(brace - finish) : 0;
    if (before > 0) {
        text_add_bytes(out, finish, before);
        text_add(out, ",\"timings\":");
        add_text(out, &reply->timings);
    }
    text_add_bytes(out, finish + before, reply->finish.length - before);
    text_free(&reply->finish);
    text_free(&reply->timings);
}

/* Passes what was held back. */
static void end_unit(struct llm_reply *reply, struct text *out)
{
    if (reply->hides_usage) {
        if (!reply->is_usage) /* They stay where they are. */
            text_free(&reply->timings);
        pass_finish(reply, out);
        if (reply->restores_timings && reply->is_finish)
            add_text(&reply->finish, &reply->pending);
        if (!reply->is_usage && reply->finish.length == 0)
            add_text(out, &reply->pending);
    }
    text_clear(&reply->pending);
    reply->line_offset = 0;
    reply->is_usage = reply->is_finish = false;
}

/* Only an event's one line of data is ever held or left out, as the blank line may never come. */
static void read_data(struct llm_reply *reply, const char *data, struct text *out)
{
    reply->facts.is_over |= strncmp(data + (*data == ' '), "[DONE]", strlen("[DONE]")) == 0;
    read_object(reply, data);
    if (reply->has_data || !(reply->is_usage || (reply->is_finish && reply->restores_timings))) {
        reply->is_usage = reply->is_finish = false;
        end_unit(reply, out);
    }
    reply->has_data = true;
}

static void end_line(struct llm_reply *reply, struct text *out)
{
    const char *line = text_string(&reply->pending) + reply->line_offset;
    reply->line_offset = reply->pending.length;
    if (reply->framing == LLM_LINES) {
        read_object(reply, line);
        end_unit(reply, out);
    } else if (strncmp(line, "data:", strlen("data:")) == 0) {
        read_data(reply, line + strlen("data:"), out);
    } else if (line[*line == '\r'] == '\n') {
        end_unit(reply, out);
        reply->has_data = false;
    }
}

static void stop_reading(struct llm_reply *reply, struct text *out)
{
    reply->is_usage = reply->is_finish = false;
    end_unit(reply, out);
    text_free(&reply->pending);
    reply->framing = LLM_UNREAD;
}

void llm_reply_read(struct llm_reply *reply, const char *bytes, size_t length, struct text *out)
{
    const char *at = bytes, *end = bytes + length;
    while (at < end && reply->framing != LLM_UNREAD) {
        const char *newline =
            reply->framing == LLM_DOCUMENT ? NULL : memchr(at, '\n', (size_t)(end - at));
        size_t count = (size_t)((newline ? newline + 1 : end) - at);
        bool fits = reply->pending.length + count <= LLM_READ_LIMIT;
        if (fits)
            text_add_bytes(&reply->pending, at, count);
        if (!fits || reply->pending.failed) {
            stop_reading(reply, out);
            break;
        }
        at += count;
        if (newline)
            end_line(reply, out);
    }
    const char *unpassed = reply->hides_usage ? at : bytes;
    text_add_bytes(out, unpassed, (size_t)(end - unpassed));
}

void llm_reply_end(struct llm_reply *reply, struct text *out)
{
    if (reply->framing == LLM_DOCUMENT)
        read_object(reply, text_string(&reply->pending));
    else if (reply->pending.length > reply->line_offset)
        end_line(reply, out);
    reply->is_finish = reply->has_data = false;
    end_unit(reply, out);
}

bool llm_reply_is_between(const struct llm_reply *reply)
{
    return (reply->framing == LLM_EVENTS || reply->framing == LLM_LINES) &&
           reply->pending.length == 0 && !reply->has_data;
}

void llm_reply_free(struct llm_reply *reply)
{
    text_free(&reply->pending);
    text_free(&reply->finish);
    text_free(&reply->timings);
}
