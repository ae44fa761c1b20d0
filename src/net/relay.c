/*
 * The server's thread answers what is quick. What may wait goes to a worker, which is a thread
 * with a short queue, so a GPU's driver that hangs never holds up the CPU's readings.
 */
#include "net/relay_request.h"

#include "base/os.h"
#include "net/relay.h"

#include <stdlib.h>

/* Zeus gives up after 5 s, and a setting must not change once its caller has given up. */
#define PATIENCE_NS (4 * NS_PER_S)

enum { QUEUE_CAPACITY = HTTP_CONNECTION_LIMIT };

struct queued_order {
    struct order order;
    struct http_reply *reply; /* NULL if the caller does not wait. */
    int64_t queued_ns;
};

struct worker {
    struct relay_server *relay;
    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct queued_order
        queue[QUEUE_CAPACITY]; /* A ring. The first stays in it while it is carried out. */
    size_t first, count;
};

struct relay_server {
    struct relay_settings settings;
    struct relay_devices devices;
    struct worker cpu_worker, gpu_worker;
};

static void refuse_as_busy(struct http_reply *reply)
{
    relay_refuse(reply, 503, "earlier requests are still waiting for the driver; nothing was done");
}

static void carry_out(struct relay_server *relay, const struct queued_order *task)
{
    struct http_reply unheard = {0};
    if (task->reply && joules_now_ns() - task->queued_ns > PATIENCE_NS)
        refuse_as_busy(task->reply);
    else
        relay_answer(&relay->devices, &relay->settings, &task->order,
                     task->reply ? task->reply : &unheard);
    text_free(&unheard.body);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        while (worker->count == 0)
            pthread_cond_wait(&worker->filled, &worker->lock);
        struct queued_order task = worker->queue[worker->first];
        pthread_mutex_unlock(&worker->lock);

        carry_out(worker->relay, &task);

        pthread_mutex_lock(&worker->lock);
        worker->first = (worker->first + 1) % QUEUE_CAPACITY;
        worker->count--;
        pthread_mutex_unlock(&worker->lock);
        if (task.reply)
            http_finish(task.reply);
    }
    return NULL;
}

static bool enqueue(struct worker *worker, const struct order *order, struct http_reply *reply)
{
    int64_t now_ns = joules_now_ns();
    pthread_mutex_lock(&worker->lock);
    bool stuck = worker->count > 0 && now_ns - worker->queue[worker->first].queued_ns > PATIENCE_NS;
    bool taken = !stuck && worker->count < QUEUE_CAPACITY;
    if (taken)
        worker->queue[(worker->first + worker->count++) % QUEUE_CAPACITY] =
            (struct queued_order){*order, reply, now_ns};
    pthread_cond_signal(&worker->filled);
    pthread_mutex_unlock(&worker->lock);
    return taken;
}

static bool handle(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct relay_server *relay = context;
    struct order order;
    if (!relay_parse(&relay->devices, request, &order, reply))
        return true;
    enum action action = order.route->action;
    if (action < CPU_POWER) {
        relay_answer(&relay->devices, &relay->settings, &order, reply);
        return true;
    }
    /* A refusal is known at once, so it is given even to a caller that does not wait. */
    bool waits = action < GPU_SET || order.values[BLOCK] || !relay->settings.allow_controls;
    reply->status = 200;
    if (enqueue(action == CPU_POWER ? &relay->cpu_worker : &relay->gpu_worker, &order,
                waits ? reply : NULL))
        return !waits;
    refuse_as_busy(reply);
    return true;
}

static bool start_worker(struct relay_server *relay, struct worker *worker)
{
    worker->relay = relay;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->filled, NULL);
    return thread_start_detached("joules-relay", run_worker, worker);
}

bool relay_start(int fd, joules_machine *machine, const struct relay_settings *settings,
                 struct relay_offer *offer)
{
    struct relay_server *relay = calloc(1, sizeof *relay);
    if (!relay)
        return false;
    relay->settings = *settings;
    relay_devices_find(&relay->devices, machine);
    *offer = (struct relay_offer){relay->devices.cpus.count, relay->devices.gpus.count};
    return start_worker(relay, &relay->cpu_worker) && start_worker(relay, &relay->gpu_worker) &&
           http_start(fd, settings->idle_ns, handle, relay);
}
