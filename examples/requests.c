/*
 * Energy per request in a server that batches, in C.
 *
 *     cc requests.c $(pkg-config --cflags --libs joules)
 *
 * A sleep stands in for each step of the engine. A real run of half a minute or more has enough
 * variety for a fit. This one is too short, so its requests share by time.
 */
#include <joules.h>
#include <stdio.h>
#include <time.h>

struct call {
    const char *id;
    int arrival_step, prompt_tokens, output_tokens;
    joules_request *request;
};

enum { CALLS = 3, STEPS = 30 };

static void engine_step(joules_meter *meter, struct call calls[CALLS], int step)
{
    for (struct call *call = calls; call < calls + CALLS; call++)
        if (step == call->arrival_step) {
            joules_request_begin(meter, call->id, &call->request);
            joules_request_set_prompt(call->request, (uint64_t)call->prompt_tokens, 0);
        }
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    /* These do nothing to a request that is NULL or has ended. */
    for (struct call *call = calls; call < calls + CALLS; call++) {
        joules_request_tokens(call->request, 1);
        if (step + 1 == call->arrival_step + call->output_tokens)
            joules_request_end(call->request, JOULES_REQUEST_DONE);
    }
}

int main(void)
{
    joules_meter *meter;
    if (joules_meter_open(NULL, &meter)) {
        fprintf(stderr, "%s\n", joules_last_error());
        return 1;
    }
    struct call calls[CALLS] = {
        {"first", 0, 200, 30, NULL}, {"second", 5, 4000, 10, NULL}, {"third", 10, 50, 15, NULL}};
    for (int step = 0; step < STEPS; step++)
        engine_step(meter, calls, step);

    /* Stopping settles them all. A server would release each as it ends, and keep a record. */
    joules_meter_stop(meter);
    for (struct call *call = calls; call < calls + CALLS; call++) {
        joules_share share;
        if (joules_request_wait(call->request, JOULES_FOREVER, &share) == 0)
            printf("%s: %.2f +- %.2f J for %.0f tokens\n", call->id, share.energy_j, share.error_j,
                   share.output_tokens);
        joules_request_release(call->request);
    }
    joules_serving serving;
    if (joules_meter_serving(meter, &serving) == 0)
        printf("all: %.2f +- %.2f J for %.0f tokens\n", serving.energy_j, serving.error_j,
               serving.output_tokens);
    joules_meter_close(meter);
    return 0;
}
