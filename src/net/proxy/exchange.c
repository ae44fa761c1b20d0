/*
 * An exchange ends in one of three ways. The upstream's reply ends, and so does ours. Or the
 * upstream fails, and the client gets an error, or is cut off if its reply has begun. Or the client
 * leaves, which closes the upstream's connection, so that the server stops work on the request.
 */
#include "net/proxy/exchange.h"

#include "base/json.h"
#include "net/proxy/headers.h"
#include "net/proxy/llm_reply.h"

#include <event2/buffer.h>
#include <event2/http_struct.h>
#include <stdio.h>
#include <stdlib.h>

enum { CONTINUE = 100, SWITCHING_PROTOCOLS = 101, BAD_GATEWAY = 502, GATEWAY_TIMEOUT = 504 };

struct proxy_exchange {
    struct proxy_route *route;
    struct proxy_client *client;
    struct evhttp_request *request; /* The client's. */
    joules_request *metered;        /* NULL if it is not counted, or has been. */
    struct llm_request asked;
    struct llm_reply reply;
    int status; /* 0 until the reply begins. */
    int64_t replied_ns;
    uint64_t outputs_given;
    bool is_reusable, has_timed_out;
    bool has_lost_bytes; /* For want of memory. Nothing more is sent, and the client is cut off. */
};

/* ---- Errors, in the form that the API's clients read ---- */

static void add_error(struct text *out, enum llm_api api, int status, const char *cause)
{
    char message[256];
    snprintf(message, sizeof message, "joules proxy: %s", cause);
    json_begin_object(out, NULL);
    if (api == LLM_OLLAMA) {
        json_text(out, "error", message);
    } else {
        json_begin_object(out, "error");
        json_text(out, "message", message);
        json_text(out, "type", "proxy_error");
        json_int(out, "code", status);
        json_end_object(out);
    }
    json_end_object(out);
}

static void refuse(struct evhttp_request *request, int status, const char *cause)
{
    struct text body = {0};
    add_error(&body, llm_api_of(evhttp_request_get_uri(request)), status, cause);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "application/json");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), text_string(&body), body.length);
    text_free(&body);
    evhttp_send_reply(request, status, NULL, NULL);
}

/* ---- The meter ---- */

static const char *or_null(const char *name)
{
    return name[0] ? name : NULL;
}

static void give_tokens(struct proxy_exchange *exchange)
{
    const struct llm_facts *facts = &exchange->reply.facts;
    joules_request *metered = exchange->metered;
    if (exchange->reply.framing != LLM_DOCUMENT) {
        joules_request_tokens(metered, facts->outputs - exchange->outputs_given);
        exchange->outputs_given = facts->outputs;
    } else if (facts->generation_s > 0 && facts->output_tokens > 0) {
        int64_t last_ns = exchange->replied_ns;
        joules_request_tokens_at(metered, 1, last_ns - (int64_t)(facts->generation_s * 1e9));
        joules_request_tokens_at(metered, facts->output_tokens - 1, last_ns);
    }
    exchange->route->counts_cached |= facts->has_cached;
    if (facts->has_prompt)
        joules_request_set_prompt(metered, facts->prompt_tokens,
                                  exchange->route->counts_cached ? facts->cached_tokens
                                                                 : JOULES_UNKNOWN_TOKENS);
}

/* The output is given last, as some servers count each of several choices when it ends. */
static void end_metered(struct proxy_exchange *exchange, joules_outcome outcome)
{
    const struct llm_facts *facts = &exchange->reply.facts;
    if (facts->has_error || exchange->status >= HTTP_BADREQUEST)
        outcome = JOULES_REQUEST_FAILED;
    if (facts->has_output && outcome == JOULES_REQUEST_DONE)
        joules_request_set_output(exchange->metered, facts->output_tokens);
    /* A request that failed may name a model that does not exist. */
    bool trusts_request = !facts->model[0] && outcome != JOULES_REQUEST_FAILED;
    joules_request_name(exchange->metered, or_null(facts->id),
                        or_null(trusts_request ? exchange->asked.model : facts->model));
    joules_request_end(exchange->metered, outcome);
    joules_request_release(exchange->metered);
    exchange->metered = NULL;
}

/* ---- Ending ---- */

static void discard(struct proxy_exchange *exchange)
{
    client_watch(exchange->client, NULL, NULL);
    llm_reply_free(&exchange->reply);
    free(exchange);
}

static void on_client_left(void *context)
{
    struct proxy_exchange *exchange = context;
    end_metered(exchange, JOULES_REQUEST_CANCELLED);
    /* evhttp leaves an unanswered request to us, unless we closed the connection ourselves. */
    if (!evhttp_request_get_connection(exchange->request))
        evhttp_request_free(exchange->request);
    discard(exchange);
}

/* False if out of memory. */
static bool send_passing(struct proxy_exchange *exchange)
{
    struct text *passing = &exchange->route->passing;
    struct evbuffer *bytes = evhttp_request_get_output_buffer(exchange->request);
    bool is_whole =
        !passing->failed && evbuffer_add(bytes, text_string(passing), passing->length) == 0;
    if (is_whole)
        client_send(exchange->client, exchange->request, bytes);
    text_clear(passing);
    return is_whole;
}

static void cut_off(struct proxy_exchange *exchange, int status, const char *cause)
{
    struct llm_reply *reply = &exchange->reply;
    struct text *passing = &exchange->route->passing, error = {0};
    bool takes_error =
        llm_reply_is_between(reply) && exchange->request->chunked && !reply->facts.is_over;
    llm_reply_end(reply, passing);
    add_error(&error, reply->api, status, cause);
    if (takes_error)
        text_printf(passing, reply->framing == LLM_EVENTS ? "data: %s\n\n" : "%s\n",
                    text_string(&error));
    text_free(&error);
    send_passing(exchange);
    client_cut_off(exchange->client);
}

static void fail(struct proxy_exchange *exchange)
{
    int status = exchange->has_timed_out ? GATEWAY_TIMEOUT : BAD_GATEWAY;
    char cause[200];
    snprintf(cause, sizeof cause, "the upstream at %s %s", text_string(&exchange->route->upstream),
             exchange->has_timed_out ? "was silent for longer than --timeout"
             : exchange->status      ? "broke off its reply"
                                     : "gave no reply. Check that the server is running there");
    end_metered(exchange, JOULES_REQUEST_FAILED);
    if (exchange->status) {
        cut_off(exchange, status, cause);
        return;
    }
    refuse(exchange->request, status, cause);
    discard(exchange);
}

static void on_error(enum evhttp_request_error error, void *context)
{
    ((struct proxy_exchange *)context)->has_timed_out = error == EVREQ_HTTP_TIMEOUT;
}

static void on_end(struct evhttp_request *answer, void *context)
{
    struct proxy_exchange *exchange = context;
    if (!answer || !exchange->status) {
        fail(exchange);
        return;
    }
    const struct llm_facts *facts = &exchange->reply.facts;
    llm_reply_end(&exchange->reply, &exchange->route->passing);
    give_tokens(exchange);
    /* HTTP cannot tell when a reply that ends with its connection was cut short. */
    bool is_cut = llm_reply_is_between(&exchange->reply) && facts->outputs > 0 &&
                  !facts->has_finished && !facts->is_over;
    end_metered(exchange, is_cut ? JOULES_REQUEST_FAILED : JOULES_REQUEST_DONE);
    if (!send_passing(exchange) || exchange->has_lost_bytes) {
        client_cut_off(exchange->client);
        return;
    }
    if (exchange->is_reusable)
        client_keep_upstream(exchange->client);
    struct evhttp_request *request = exchange->request;
    discard(exchange);
    evhttp_send_reply_end(request);
}

/* ---- The reply ---- */

static void on_piece(struct evhttp_request *answer, void *context)
{
    struct proxy_exchange *exchange = context;
    struct evbuffer *bytes = evhttp_request_get_input_buffer(answer);
    if (exchange->has_lost_bytes)
        return;
    if (exchange->reply.framing == LLM_UNREAD) {
        client_send(exchange->client, exchange->request, bytes);
        return;
    }
    for (size_t length; (length = evbuffer_get_contiguous_space(bytes)) > 0;) {
        llm_reply_read(&exchange->reply, (const char *)evbuffer_pullup(bytes, (ev_ssize_t)length),
                       length, &exchange->route->passing);
        evbuffer_drain(bytes, length);
    }
    exchange->has_lost_bytes = !send_passing(exchange);
    give_tokens(exchange);
    /* Clients often leave as soon as they have read this far, which cancels nothing. */
    if (exchange->reply.facts.is_over)
        end_metered(exchange, JOULES_REQUEST_DONE);
}

static enum llm_framing framing_of(const struct proxy_exchange *exchange,
                                   const struct evkeyvalq *headers)
{
    bool is_compressed = evhttp_find_header(headers, "Content-Encoding") &&
                         !header_is(headers, "Content-Encoding", "identity");
    if (exchange->reply.api < LLM_OPENAI || exchange->status != HTTP_OK || is_compressed)
        return LLM_UNREAD;
    return header_is(headers, "Content-Type", "text/event-stream")      ? LLM_EVENTS
           : header_is(headers, "Content-Type", "application/x-ndjson") ? LLM_LINES
           : header_is(headers, "Content-Type", "application/json")     ? LLM_DOCUMENT
                                                                        : LLM_UNREAD;
}

static int on_head(struct evhttp_request *answer, void *context)
{
    struct proxy_exchange *exchange = context;
    struct evkeyvalq *headers = evhttp_request_get_input_headers(answer);
    int status = evhttp_request_get_response_code(answer);
    if (status < CONTINUE || status == SWITCHING_PROTOCOLS || status > 999)
        return -1;
    if (status < HTTP_OK) {
        /* evhttp waits for the real reply only after this one of the interim ones. */
        answer->response_code = CONTINUE;
        evhttp_clear_headers(headers);
        return 0;
    }
    exchange->status = status;
    exchange->replied_ns = joules_now_ns();
    struct llm_reply *reply = &exchange->reply;
    reply->framing = framing_of(exchange, headers);
    reply->hides_usage = exchange->asked.inserted && reply->framing == LLM_EVENTS;
    reply->restores_timings = header_is(headers, "Server", "llama.cpp");

    struct evkeyvalq *passed = evhttp_request_get_output_headers(exchange->request);
    headers_copy(headers, passed);
    bool is_chunked = header_is(headers, "Transfer-Encoding", "chunked");
    if (is_chunked || reply->hides_usage)
        headers_set(passed, "Content-Length", NULL);
    bool has_own_end = is_chunked || evhttp_find_header(headers, "Content-Length");
    /* After an error a server may close unannounced, or have left some of the request unread. */
    exchange->is_reusable = has_own_end && answer->minor > 0 && status < HTTP_BADREQUEST;
    /* With "keep-alive", evhttp would take a body that ends with its connection for an empty one.
     */
    if (!has_own_end)
        headers_set(headers, "Connection", "close");
    evhttp_send_reply_start(exchange->request, status,
                            evhttp_request_get_response_code_line(answer));
    return 0;
}

/* ---- The request ---- */

/* False if out of memory. */
static bool move_body(struct proxy_exchange *exchange, struct evbuffer *from, struct evbuffer *to)
{
    size_t length = evbuffer_get_length(from);
    if (exchange->reply.api == LLM_NO_WORK)
        return evbuffer_add_buffer(to, from) == 0;
    const char *body =
        evbuffer_add(from, "", 1) == 0 ? (const char *)evbuffer_pullup(from, -1) : NULL;
    if (!body)
        return false;
    struct llm_request *asked = &exchange->asked;
    *asked =
        llm_request_read(exchange->route->asks_for_usage ? exchange->reply.api : LLM_UNKNOWN, body);
    size_t rest = asked->offset + asked->removed_bytes;
    return evbuffer_add(to, body, asked->offset) == 0 &&
           evbuffer_add_printf(to, "%s", asked->inserted ? asked->inserted : "") >= 0 &&
           evbuffer_add(to, body + rest, length - rest) == 0 &&
           evbuffer_drain(from, length + 1) == 0;
}

/* The client's Host passes, since servers check it against pages that would reach them by DNS. */
static void copy_request_headers(const struct proxy_exchange *exchange,
                                 struct evhttp_request *question)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(question);
    headers_copy(evhttp_request_get_input_headers(exchange->request), headers);
    if (!evhttp_find_header(headers, "Host"))
        evhttp_add_header(headers, "Host", text_string(&exchange->route->upstream));
    if (exchange->reply.api >= LLM_OPENAI)
        headers_set(headers, "Accept-Encoding", "identity");
    size_t length = evbuffer_get_length(evhttp_request_get_output_buffer(question));
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", length);
    if (length > 0 || evhttp_find_header(headers, "Content-Length"))
        headers_set(headers, "Content-Length", digits);
}

/* False if out of memory. Otherwise the exchange may be over already. */
static bool forward(struct proxy_exchange *exchange)
{
    struct evhttp_request *request = exchange->request;
    struct evhttp_connection *upstream = client_upstream(exchange->client);
    struct evhttp_request *question = upstream ? evhttp_request_new(on_end, exchange) : NULL;
    if (!question)
        return false;
    if (!move_body(exchange, evhttp_request_get_input_buffer(request),
                   evhttp_request_get_output_buffer(question))) {
        evhttp_request_free(question);
        return false;
    }
    copy_request_headers(exchange, question);
    evhttp_request_set_header_cb(question, on_head);
    evhttp_request_set_chunked_cb(question, on_piece);
    evhttp_request_set_error_cb(question, on_error);
    return evhttp_make_request(upstream, question, evhttp_request_get_command(request),
                               evhttp_request_get_uri(request)) == 0;
}

void exchange_begin(struct evhttp_request *request, void *context)
{
    struct proxy_route *route = context;
    /* HTTP/1.0 has no chunks, so a stream can end only with its connection. */
    if (request->major < 1 || request->minor < 1)
        headers_set(evhttp_request_get_input_headers(request), "Connection", NULL);
    const char *objection = headers_objection(request);
    if (objection) {
        refuse(request, HTTP_BADREQUEST, objection);
        return;
    }
    struct proxy_client *client = client_of(route->clients, request);
    struct proxy_exchange *exchange = client ? malloc(sizeof *exchange) : NULL;
    if (!exchange) {
        refuse(request, HTTP_SERVUNAVAIL,
               "too many connections are open. Try again, or raise --max-connections");
        return;
    }
    *exchange = (struct proxy_exchange){route, client, request};
    if (evhttp_request_get_command(request) == EVHTTP_REQ_POST)
        exchange->reply.api = llm_api_of(evhttp_request_get_uri(request));
    if (exchange->reply.api != LLM_NO_WORK)
        joules_request_begin(route->meter, NULL, &exchange->metered);
    client_watch(client, on_client_left, exchange);
    if (!forward(exchange))
        fail(exchange);
}
