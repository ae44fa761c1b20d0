/* What a request to a model server asks for. Nothing of its prompt is kept. */
#ifndef JOULES_NET_PROXY_LLM_REQUEST_H
#define JOULES_NET_PROXY_LLM_REQUEST_H

#include <stddef.h>

enum { LLM_NAME_BYTES = 256 };

enum llm_api {
    LLM_NO_WORK, /* It does not run the model, so it is not counted. */
    LLM_UNKNOWN, /* It may, and is counted by time. */
    LLM_OPENAI,
    LLM_OLLAMA,
};

/* Of a POST to this path, which may have a query. */
enum llm_api llm_api_of(const char *target);

struct llm_request {
    char model[LLM_NAME_BYTES];
    /* The edit that would make a stream report its usage. `inserted` is NULL if none is needed. */
    size_t offset, removed_bytes;
    const char *inserted;
};

/* `body` ends with a NUL, and need not be JSON. */
struct llm_request llm_request_read(enum llm_api api, const char *body);

#endif
