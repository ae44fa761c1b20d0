/*
 * A meter's requests. The caller's side only reads the clock and stores numbers. The ledger's
 * thread looks at those a few times a second, and gives them to analysis/batching.h with the
 * energy.
 */
#ifndef JOULES_METER_REQUESTS_H
#define JOULES_METER_REQUESTS_H

#include "meter/state.h"

/* Past this many that have not settled, a request is counted but gets no share. */
enum { MOST_FOLLOWED_REQUESTS = 1 << 16 };

struct joules_request {
    struct served served; /* The ledger's alone, and first so that one leads to the other. */
    joules_meter *meter;
    joules_request *next; /* In the inbox. */
    atomic_int references;
    bool followed;
    int64_t start_ns;
    _Atomic int64_t first_ns, last_ns, end_ns; /* NEVER until they have come. */
    _Atomic uint64_t tokens;
    _Atomic double prompt_tokens, cached_tokens, output_tokens;
    _Atomic joules_outcome outcome;
    char *_Atomic id, *_Atomic model;
    atomic_bool settled;
    joules_share share; /* Once it is. */
};

int request_begin(joules_meter *meter, joules_request **request);
void request_end(joules_request *request, joules_outcome outcome);
void request_unref(joules_request *request);

void requests_init(struct requests *requests, double idle_w);
void requests_free(struct requests *requests);

/* For the ledger's thread. Tells the listener of those that settle. */
void requests_tick(joules_meter *meter);

/* As joules_meter_serving(). `costs` may be NULL. */
void requests_summarise(joules_meter *meter, joules_serving *serving, struct costs *costs);

#endif
