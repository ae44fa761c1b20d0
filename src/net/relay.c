/*
 * The server's thread answers what is quick. What may wait goes to a lane, which is a thread with
 * a short queue, so a GPU's driver that hangs never holds up the CPU's readings.
 */
#include "net/relay_request.h"

#include "base/os.h"

#include <stdlib.h>

/* Zeus gives up after 5 s. A setting must not change once its caller has been told that it failed.
 */
#define PATIENCE_NS (4 * NS_PER_S)

enum { QUEUE_CAPACITY = HTTP_CONNECTION_LIMIT };

struct task {
    struct order order;
    struct http_reply *reply; /* NULL if the caller does not wait. */
    int64_t queued_ns;
};

struct lane {
    struct relay *relay;
    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct task queue[QUEUE_CAPACITY]; /* A ring. The first stays in it while it is carried out. */
    size_t first, count;
};

struct relay {
    struct relay_settings settings;
    struct devices devices;
    struct lane cpu_lane, gpu_lane;
};

static void refuse_as_busy(struct http_reply *reply)
{
    relay_refuse(reply, 503, "earlier requests are still waiting for the driver; nothing was done");
}

static void carry_out(struct relay *relay, const struct task *task)
{
    struct http_reply unheard = {0};
    if (task->reply && joules_now_ns() - task->queued_ns > PATIENCE_NS)
        refuse_as_busy(task->reply);
    else
        relay_answer(&relay->devices, &relay->settings, &task->order,
                     task->reply ? task->reply : &unheard);
    text_free(&unheard.body);
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    for (;;) {
        pthread_mutex_lock(&lane->lock);
        while (lane->count == 0)
            pthread_cond_wait(&lane->filled, &lane->lock);
        struct task task = lane->queue[lane->first];
        pthread_mutex_unlock(&lane->lock);

        carry_out(lane->relay, &task);

        pthread_mutex_lock(&lane->lock);
        lane->first = (lane->first + 1) % QUEUE_CAPACITY;
        lane->count--;
        pthread_mutex_unlock(&lane->lock);
        if (task.reply)
            http_finish(task.reply);
    }
    return NULL;
}

static bool enqueue(struct lane *lane, const struct order *order, struct http_reply *reply)
{
    int64_t now_ns = joules_now_ns();
    pthread_mutex_lock(&lane->lock);
    bool stuck = lane->count > 0 && now_ns - lane->queue[lane->first].queued_ns > PATIENCE_NS;
    bool taken = !stuck && lane->count < QUEUE_CAPACITY;
    if (taken)
        lane->queue[(lane->first + lane->count++) % QUEUE_CAPACITY] =
            (struct task){*order, reply, now_ns};
    pthread_cond_signal(&lane->filled);
    pthread_mutex_unlock(&lane->lock);
    return taken;
}

static bool handle(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct relay *relay = context;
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
    if (enqueue(action == CPU_POWER ? &relay->cpu_lane : &relay->gpu_lane, &order,
                waits ? reply : NULL))
        return !waits;
    refuse_as_busy(reply);
    return true;
}

static bool start_lane(struct relay *relay, struct lane *lane)
{
    lane->relay = relay;
    pthread_mutex_init(&lane->lock, NULL);
    pthread_cond_init(&lane->filled, NULL);
    return thread_start_detached("joules-relay", run_lane, lane);
}

bool relay_start(int fd, joules_machine *machine, const struct relay_settings *settings,
                 struct relay_offer *offer)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return false;
    relay->settings = *settings;
    devices_find(&relay->devices, machine);
    *offer = (struct relay_offer){relay->devices.cpus.count, relay->devices.gpus.count};
    return start_lane(relay, &relay->cpu_lane) && start_lane(relay, &relay->gpu_lane) &&
           http_start(fd, settings->idle_ns, handle, relay);
}
