/*
 * Apple silicon, through IOReport's energy model.
 *
 * A counter that stands still may be idle, waiting for its next batch, or frozen: macOS 27
 * publishes about every 2 s, and on some chips never. A CPU and its memory always draw something,
 * so a still counter of theirs never means 0 J. The CPU's counter therefore shows how far the model
 * has got: another block that stood still while it moved really drew nothing.
 */
#include "base/duration.h"
#include "base/os.h"
#include "sensor/apple_names.h"
#include "sensor/ioreport.h"
#include "sensor/sensor.h"
#include "sensor/shortage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A sample takes milliseconds, so for this long it serves one read of each channel. */
#define SAMPLE_LIFE_NS (10 * NS_PER_MS)
#define USUAL_BATCH_NS (2100 * NS_PER_MS)
#define LONGEST_BATCH_NS (2400 * NS_PER_MS)
#define FROZEN_NS (3 * NS_PER_S)
/* A value that goes unchanged for longer than this is not current at every read. */
#define FRESH_NS (200 * NS_PER_MS)
#define MOST_POWER_W 2000

static const struct {
    const char *id, *name;
    joules_kind kind;
} blocks[APPLE_BLOCK_COUNT] = {
    [APPLE_CPU] = {"cpu", "Apple CPU", JOULES_KIND_CPU},
    [APPLE_GPU] = {"gpu", "Apple GPU", JOULES_KIND_GPU},
    [APPLE_ANE] = {"ane", "Apple Neural Engine", JOULES_KIND_NPU},
    [APPLE_DRAM] = {"dram", "Memory", JOULES_KIND_DRAM},
    [APPLE_E_CLUSTER] = {"e-cluster", "Efficiency cluster", JOULES_KIND_CPU},
    [APPLE_P_CLUSTER] = {"p-cluster", "Performance cluster", JOULES_KIND_CPU},
    [APPLE_E_CORE] = {"e-core", "Efficiency core", JOULES_KIND_CPU},
    [APPLE_P_CORE] = {"p-core", "Performance core", JOULES_KIND_CPU},
    [APPLE_E_MANAGER] = {"e-manager", "Efficiency cluster's manager", JOULES_KIND_CPU},
    [APPLE_P_MANAGER] = {"p-manager", "Performance cluster's manager", JOULES_KIND_CPU},
    [APPLE_GPU_SRAM] = {"gpu-sram", "GPU's SRAM", JOULES_KIND_OTHER},
};

struct apple_counter {
    struct apple_role role;
    struct ioreport_item item; /* As last seen. */
    size_t position;           /* Where it was last seen. */
    int64_t least;             /* Subtracted from values, which may start below 0. */
    int64_t seen_ns;           /* When the sample that last held it began. */
    int64_t made_ns;           /* The value is complete up to this time; 0 if that is unknown. */
    int64_t batch_due_ns;      /* Until then, stillness may be the wait for its own next batch. */
    bool has_moved;
    bool served; /* From the present sample. */
};

struct apple {
    pthread_mutex_t lock;
    struct ioreport *report;
    int64_t opened_ns, began_ns, sampled_ns;
    size_t count;
    struct apple_counter counters[];
};

static bool can_rest(const struct apple_counter *counter)
{
    return counter->role.block != APPLE_CPU && counter->role.block != APPLE_DRAM;
}

static bool same_counter(const struct ioreport_item *a, const struct ioreport_item *b)
{
    return a->provider == b->provider && a->number == b->number && a->unit_j == b->unit_j &&
           strcmp(a->name, b->name) == 0;
}

static bool find(const struct apple *apple, size_t item_count, struct apple_counter *counter,
                 struct ioreport_item *item)
{
    for (size_t i = 0; i < item_count; i++) {
        size_t position = (counter->position + i) % item_count;
        if (ioreport_item(apple->report, position, item) && same_counter(item, &counter->item)) {
            counter->position = position;
            return true;
        }
    }
    return false;
}

static void note_move(const struct apple *apple, struct apple_counter *counter, int64_t stamp_ns)
{
    /* A stamp is believed if it is one that this value can have. */
    bool believed = stamp_ns > max_ns(counter->made_ns, counter->seen_ns - FRESH_NS) &&
                    stamp_ns <= apple->sampled_ns;
    bool batched = counter->seen_ns - max_ns(counter->made_ns, apple->opened_ns) > FRESH_NS;
    counter->made_ns = believed ? stamp_ns : apple->began_ns;
    counter->batch_due_ns = batched ? counter->made_ns + LONGEST_BATCH_NS : 0;
    counter->has_moved = true;
}

static bool is_frozen(const struct apple *apple, const struct apple_counter *counter,
                      int64_t limit_ns)
{
    return apple->began_ns - (counter->made_ns ? counter->made_ns : apple->opened_ns) > limit_ns;
}

/* Brings the blocks that stood still up to the time that the model is known to have reached. */
static void note_rests(struct apple *apple)
{
    int64_t heartbeat_ns = INT64_MAX;
    for (struct apple_counter *cpu = apple->counters; cpu < apple->counters + apple->count; cpu++)
        if (cpu->role.block == APPLE_CPU && !is_frozen(apple, cpu, LONGEST_BATCH_NS))
            heartbeat_ns = min_ns(heartbeat_ns, cpu->made_ns);

    for (size_t i = 0; i < apple->count; i++) {
        struct apple_counter *counter = &apple->counters[i];
        if (!can_rest(counter) || counter->seen_ns != apple->began_ns ||
            apple->began_ns < counter->batch_due_ns)
            continue;
        if (heartbeat_ns != INT64_MAX)
            counter->made_ns = max_ns(counter->made_ns, heartbeat_ns);
        /* The GPU has another driver, which goes on stamping where the CPU's is frozen. */
        else if (counter->role.block == APPLE_GPU && counter->has_moved &&
                 counter->item.stamp_ns <= apple->sampled_ns)
            counter->made_ns = max_ns(counter->made_ns, counter->item.stamp_ns);
    }
}

static void refresh(struct apple *apple)
{
    int64_t now_ns = system_clock.now_ns();
    size_t item_count = ioreport_sample(apple->report);
    apple->began_ns = now_ns;
    apple->sampled_ns = system_clock.now_ns();
    for (size_t i = 0; i < apple->count; i++) {
        struct apple_counter *counter = &apple->counters[i];
        struct ioreport_item item;
        counter->served = false;
        if (!find(apple, item_count, counter, &item))
            continue;
        if (item.value != counter->item.value)
            note_move(apple, counter, item.stamp_ns);
        counter->item = item;
        counter->seen_ns = now_ns;
    }
    note_rests(apple);
    /* The time spent above must not count towards SAMPLE_LIFE_NS. */
    apple->sampled_ns = system_clock.now_ns();
}

static enum read_status read_stamped(void *state, size_t handle, struct stamped *value)
{
    struct apple *apple = state;
    struct apple_counter *counter = &apple->counters[handle];
    pthread_mutex_lock(&apple->lock);
    if (counter->served || system_clock.now_ns() - apple->sampled_ns > SAMPLE_LIFE_NS)
        refresh(apple);
    counter->served = true;
    bool present = counter->seen_ns == apple->began_ns;
    *value = (struct stamped){(uint64_t)counter->item.value - (uint64_t)counter->least,
                              counter->made_ns, counter->seen_ns};
    pthread_mutex_unlock(&apple->lock);
    return present ? READ_OK : READ_FAILED;
}

/* A frozen value is no reading: two of them would pass for 0 J. */
static enum read_status read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    struct apple *apple = state;
    struct stamped value = {0};
    enum read_status status = route ? READ_UNSUPPORTED : read_stamped(state, handle, &value);
    *ticks = value.ticks;
    pthread_mutex_lock(&apple->lock);
    bool frozen = is_frozen(apple, &apple->counters[handle], FROZEN_NS);
    pthread_mutex_unlock(&apple->lock);
    return status == READ_OK && frozen ? READ_FAILED : status;
}

static int by_role_and_name(const void *left, const void *right)
{
    const struct apple_counter *a = left, *b = right;
    if (a->role.block != b->role.block)
        return (int)a->role.block - (int)b->role.block;
    if (a->role.rank != b->role.rank)
        return a->role.rank - b->role.rank;
    int order = strverscmp(a->item.name, b->item.name);
    return order ? order : (int)a->position - (int)b->position;
}

/* Keeps, for each block, the counters that cover it once. */
static void drop_overlaps(struct apple *apple)
{
    qsort(apple->counters, apple->count, sizeof *apple->counters, by_role_and_name);
    size_t kept = 0;
    for (size_t i = 0; i < apple->count; i++) {
        const struct apple_counter *counter = &apple->counters[i];
        bool covered = false;
        for (const struct apple_counter *other = apple->counters; other < apple->counters + kept;
             other++)
            covered |= other->role.block == counter->role.block &&
                       (other->role.rank < counter->role.rank ||
                        same_counter(&other->item, &counter->item));
        if (!covered)
            apple->counters[kept++] = *counter;
    }
    apple->count = kept;
}

static void list_counters(struct apple *apple, size_t item_count)
{
    for (size_t position = 0; position < item_count; position++) {
        struct apple_counter counter = {.position = position, .seen_ns = apple->began_ns};
        if (!ioreport_item(apple->report, position, &counter.item) || counter.item.unit_j == 0 ||
            !apple_role_of(counter.item.name, &counter.role))
            continue;
        counter.least = counter.item.value < 0 ? counter.item.value : 0;
        /* An older stamp says nothing: the block may be idle, or its driver may never stamp. */
        int64_t stamp_ns = counter.item.stamp_ns;
        if (stamp_ns > apple->began_ns - LONGEST_BATCH_NS && stamp_ns <= apple->sampled_ns)
            counter.made_ns = stamp_ns;
        if (counter.made_ns && stamp_ns < apple->began_ns - FRESH_NS)
            counter.batch_due_ns = stamp_ns + LONGEST_BATCH_NS;
        apple->counters[apple->count++] = counter;
    }
    drop_overlaps(apple);
    note_rests(apple);
}

static bool add_channels(const struct apple *apple, struct discovery *found)
{
    int in_block[APPLE_BLOCK_COUNT] = {0}, in_kind[JOULES_KIND_OTHER + 1] = {0};
    for (size_t i = 0; i < apple->count; i++) {
        const struct apple_counter *counter = &apple->counters[i];
        enum apple_block block = counter->role.block;
        struct channel *channel = discovery_add(found);
        if (!channel)
            return false;
        snprintf(channel->id, sizeof channel->id, "%s-%d", blocks[block].id, in_block[block]++);
        snprintf(channel->name, sizeof channel->name, "%s", blocks[block].name);
        channel->kind = blocks[block].kind;
        channel->index = channel->physical_index = in_kind[channel->kind]++;
        channel->handle = i;
        channel->inside = block > APPLE_DRAM;
        channel->can_rest = can_rest(counter);
        channel->max_power_w = MOST_POWER_W;
        channel->window_ns = USUAL_BATCH_NS;
        channel->batch_ns = FROZEN_NS;
        channel->counter_unit_j = counter->item.unit_j;
    }
    return true;
}

static void close_apple(void *state)
{
    struct apple *apple = state;
    ioreport_close(apple->report);
    pthread_mutex_destroy(&apple->lock);
    free(apple);
}

static void *open_apple(struct discovery *found)
{
    struct ioreport *report = ioreport_open(&found->notices);
    if (!report)
        return NULL;
    int64_t began_ns = system_clock.now_ns();
    size_t item_count = ioreport_sample(report);
    struct apple *apple =
        shortage_check(calloc(1, sizeof *apple + item_count * sizeof *apple->counters));
    if (!apple) {
        ioreport_close(report);
        return NULL;
    }
    pthread_mutex_init(&apple->lock, NULL);
    apple->report = report;
    apple->opened_ns = apple->began_ns = began_ns;
    apple->sampled_ns = system_clock.now_ns();
    list_counters(apple, item_count);
    if (apple->count > 0 && add_channels(apple, found))
        return apple;
    if (apple->count == 0)
        notices_warn(
            &found->notices, "apple", "unknown", "Look for a newer joules.",
            "None of the %zu channels in IOReport's energy model is one that joules knows.",
            item_count);
    close_apple(apple);
    return NULL;
}

const struct sensor apple_sensor = {
    .name = "apple",
    .kinds = 1U << JOULES_KIND_GPU | 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_DRAM |
             1U << JOULES_KIND_NPU | 1U << JOULES_KIND_OTHER,
    .modelled = true,
    .open = open_apple,
    .close = close_apple,
    .read_counter = read_counter,
    .read_stamped = read_stamped,
};
