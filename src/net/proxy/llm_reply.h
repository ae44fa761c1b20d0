/*
 * Reads a model server's reply as it passes, in pieces of any size, for its names and its counts.
 *
 * Bytes pass at once and unchanged, unless the proxy has asked for the usage on the client's
 * behalf. Then a line passes when it is whole, and the event that holds only the usage is left out.
 */
#ifndef JOULES_NET_PROXY_LLM_REPLY_H
#define JOULES_NET_PROXY_LLM_REPLY_H

#include "base/text.h"
#include "net/proxy/llm_request.h"

#include <stdint.h>

/* Past an event, a line or a document of this size, the rest of a reply is not read. */
enum { LLM_READ_LIMIT = 16 << 20 };

enum llm_framing {
    LLM_UNREAD,
    LLM_EVENTS, /* Server-sent events. */
    LLM_LINES,  /* A JSON object on each line. */
    LLM_DOCUMENT,
};

struct llm_facts {
    char id[LLM_NAME_BYTES], model[LLM_NAME_BYTES]; /* "" until they are known. */
    uint64_t outputs; /* Chunks with text, reasoning or a tool call, counted for each choice. */
    uint64_t prompt_tokens, cached_tokens, output_tokens;
    double generation_s; /* From the first token to the last, by the server; or 0. */
    bool has_prompt, has_cached, has_output;
    bool has_finished; /* Some choice has. */
    bool is_over;      /* The server has said that no more will come. */
    bool has_error;
};

/* Set the first four members, and zero the rest. */
struct llm_reply {
    enum llm_api api;
    enum llm_framing framing;
    bool hides_usage; /* Only for events. */
    /*
     * llama.cpp gives its timings in the last chunk, which is the usage once that is asked for. So
     * a finishing chunk waits for the next one, and gets them back.
     */
    bool restores_timings;

    struct llm_facts facts;
    struct text pending; /* The event, line or document so far. */
    size_t line_offset;  /* Where the unfinished line begins in that. */
    bool is_usage, is_finish;
    bool has_data; /* The unfinished event has had a line of that. */
    struct text finish, timings;
};

/* Each adds what the client is to get to `out`. */
void llm_reply_read(struct llm_reply *reply, const char *bytes, size_t length, struct text *out);
void llm_reply_end(struct llm_reply *reply, struct text *out);

/* A stream that is between two events or lines, so that one more can be added. */
bool llm_reply_is_between(const struct llm_reply *reply);

void llm_reply_free(struct llm_reply *reply);

#endif
