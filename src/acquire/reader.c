#include "acquire/reader.h"

#include <math.h>
#include <stdlib.h>

/* A smaller change between the wall clock and ours is taken for the error of measuring it. */
#define WALL_STEP_NS (5 * NS_PER_MS)
/* A buffer that is silent for longer than it holds entries may have had its clock set back. */
#define RESYNC_NS (3 * NS_PER_S)
#define ASLEEP_POLL_NS (20 * NS_PER_MS)
#define ASLEEP_REPORT_NS (250 * NS_PER_MS)

const char *const source_names[] = {"buffer", "instant", "counter", "average", "auto"};

static int64_t rounded_down_ns(int64_t time_ns)
{
    return time_ns - time_ns % READING_TICK_NS;
}

static struct reading begin_call(const struct reader *reader, enum reading_kind kind)
{
    return (struct reading){kind, rounded_down_ns(reader->run->clock->now_ns())};
}

static void end_call(const struct reader *reader, struct reading *call)
{
    call->took_ns = rounded_down_ns(reader->run->clock->now_ns()) + READING_TICK_NS - call->time_ns;
}

static void tell(struct reader *reader, enum reading_kind kind, uint64_t value)
{
    struct reading mark = begin_call(reader, kind);
    mark.value = value;
    reader->take(reader->context, &mark, 1, reader->requests);
}

/* The analysis hears of each change before any reading that was made after it. */
static void tell_changes(struct reader *reader)
{
    const struct run *run = reader->run;
    unsigned pace = (run->has_windows ? PACE_WINDOWS : 0) | (run->has_phases ? PACE_PHASES : 0) |
                    (reader->run->clock->now_ns() < run->hurry_until_ns ? PACE_HURRY : 0) |
                    (reader->aside ? PACE_ASIDE : 0);
    if (!reader->start_told && run->start_ns != NEVER) {
        reader->start_told = true;
        reader->asleep_told_ns = 0;
        tell(reader, READING_START, (uint64_t)run->start_ns);
    }
    if (pace != reader->pace)
        tell(reader, READING_PACE, reader->pace = pace);
    if (!reader->stop_told && run->stop_ns != NEVER) {
        reader->stop_told = true;
        tell(reader, READING_STOP, (uint64_t)run->stop_ns);
    }
}

static void hand_on(struct reader *reader, const struct reading *readings, size_t count)
{
    tell_changes(reader);
    reader->take(reader->context, readings, count, reader->requests);
}

static void tell_fault(struct reader *reader, enum source source, enum fault fault)
{
    tell_changes(reader);
    tell(reader, READING_FAULT, (uint64_t)fault * SOURCE_COUNT + source);
}

static bool wall_clock_stepped(struct reader *reader)
{
    int64_t before_ns = reader->run->clock->now_ns(),
            offset_ns = reader->run->clock->wall_ns() - before_ns;
    /* Being descheduled between the reads would look like a step. */
    if (reader->run->clock->now_ns() - before_ns > WALL_STEP_NS / 2)
        return false;
    bool stepped =
        reader->wall_offset_ns && llabs(offset_ns - reader->wall_offset_ns) > WALL_STEP_NS;
    reader->wall_offset_ns = offset_ns;
    return stepped;
}

static enum read_status read_entries(struct reader *reader, int64_t now_ns,
                                     struct buffer_entry *entries, size_t *count)
{
    enum read_status status = port_buffer(reader->port, reader->entry_stamp_ns, entries, count);
    if (status != READ_OK || (*count == 0 && now_ns - reader->entry_seen_ns < RESYNC_NS))
        return status;
    reader->entry_seen_ns = now_ns;
    if (*count == 0 && reader->entry_stamp_ns != 0)
        status = port_buffer(reader->port, 0, entries, count);
    if (status != READ_OK || *count == 0 || entries[*count - 1].wall_ns == reader->entry_stamp_ns)
        *count = 0;
    else
        reader->entry_stamp_ns = entries[*count - 1].wall_ns;
    return status;
}

static enum read_status drain(struct reader *reader)
{
    bool stepped = wall_clock_stepped(reader);
    struct buffer_entry entries[BUFFER_CAPACITY];
    size_t count = 0;
    struct reading call = begin_call(reader, READING_DRAIN);
    enum read_status status = read_entries(reader, call.time_ns, entries, &count);
    end_call(reader, &call);
    if (status != READ_OK)
        return status;

    /* A few at a time, to keep the stack of a thread for each GPU small. */
    enum { ROOM = 32 };
    struct reading readings[ROOM];
    size_t held = 0;
    call.previous_ns = reader->calls[SOURCE_BUFFER].good_ns;
    call.stamp_ns = count ? rounded_down_ns(entries[count - 1].wall_ns) : 0;
    reader->calls[SOURCE_BUFFER].good_ns = call.time_ns;
    /*
     * Stamps from both sides of a step say nothing of the clock, but the earlier ones still hold.
     */
    if (stepped)
        tell(reader, READING_PACE, reader->pace);
    else if (call.time_ns + READING_TICK_NS > reader->requests[SOURCE_BUFFER].report_ns)
        readings[held++] = call;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = (uint64_t)llround(fmin(entries[i].power_w / ENTRY_UNIT_W, 1e15));
        readings[held++] = (struct reading){READING_ENTRY, .value = value,
                                            .stamp_ns = rounded_down_ns(entries[i].wall_ns)};
        if (held == ROOM) {
            hand_on(reader, readings, held);
            held = 0;
        }
    }
    if (held > 0)
        hand_on(reader, readings, held);
    if (stepped) {
        reader->entry_stamp_ns = 0;
        tell_fault(reader, SOURCE_BUFFER, FAULT_CLOCK_STEPPED);
    }
    return READ_OK;
}

static enum read_status read_value(const struct port *port, enum source source,
                                   struct reading *call)
{
    if (source == SOURCE_COUNTER && port->channel.batch_ns) {
        struct stamped value = {0};
        enum read_status status =
            port->sensor->read_stamped(port->state, port->channel.handle, &value);
        call->value = value.ticks;
        call->stamp_ns = value.made_ns - value.made_ns % NS_PER_US;
        /* Channels share a sample, which may be older than the call. */
        call->previous_ns = rounded_down_ns(value.seen_ns);
        return status;
    }
    if (source == SOURCE_COUNTER)
        return port_counter(port, 0, &call->value);
    double power_w = 0;
    enum read_status status =
        port_power(port, source == SOURCE_AVERAGE ? POWER_AVERAGE : POWER_INSTANT, &power_w);
    if (status == READ_OK && !(power_w >= 0 && power_w < 1e12))
        return READ_FAILED;
    call->value = status == READ_OK ? (uint64_t)llround(power_w / POWER_UNIT_W) : 0;
    return status;
}

static enum read_status poll_value(struct reader *reader, enum source source)
{
    struct calls *calls = &reader->calls[source];
    struct reading call = begin_call(reader, (enum reading_kind)source);
    call.previous_ns = calls->good_ns;
    enum read_status status = read_value(reader->port, source, &call);
    end_call(reader, &call);
    if (status != READ_OK)
        return status;
    bool is_news = calls->good_ns == 0 || call.value != calls->value ||
                   call.time_ns + READING_TICK_NS > reader->requests[source].report_ns;
    calls->good_ns = call.time_ns;
    calls->value = call.value;
    if (is_news)
        hand_on(reader, &call, 1);
    return READ_OK;
}

static void call_source(struct reader *reader, enum source source, int64_t now_ns)
{
    reader->called_ns = reader->calls[source].last_ns = now_ns;
    reader->calls[source].count++;
    enum read_status status = source == SOURCE_BUFFER ? drain(reader) : poll_value(reader, source);
    if (status != READ_OK)
        tell_fault(reader, source,
                   status == READ_UNSUPPORTED ? FAULT_UNSUPPORTED
                   : status == READ_LOST      ? FAULT_LOST
                                              : FAULT_FAILED);
}

static int64_t due_ns(const struct reader *reader, enum source source)
{
    const struct request *request = &reader->requests[source];
    const struct calls *calls = &reader->calls[source];
    int64_t step_ns = request->step_ns;
    if (request->uneven) {
        /* Multiples of the golden ratio fall evenly, and never repeat. */
        double part = fmod((double)(calls->count - 1) * 0.6180339887498949, 1);
        step_ns = (int64_t)((double)step_ns * (0.6 + 0.8 * part));
    }
    return max_ns(request->from_ns, calls->count ? calls->last_ns + step_ns : 0);
}

static enum source most_due(const struct reader *reader)
{
    enum source first = 0;
    for (enum source source = 1; source < SOURCE_AUTO; source++)
        if (due_ns(reader, source) < due_ns(reader, first))
            first = source;
    return first;
}

int64_t reader_poll(struct reader *reader)
{
    tell_changes(reader);
    /* One answer can call for the next, but other devices may be waiting on this thread. */
    for (int calls = 0; calls < 3 * SOURCE_COUNT; calls++) {
        enum source source = most_due(reader);
        int64_t now_ns = reader->run->clock->now_ns();
        if (due_ns(reader, source) > now_ns)
            break;
        /* A read would wake the device and raise its power. */
        if (calls == 0 && port_asleep(reader->port)) {
            if (now_ns - reader->asleep_told_ns >= ASLEEP_REPORT_NS) {
                tell_fault(reader, source, FAULT_ASLEEP);
                reader->asleep_told_ns = now_ns;
            }
            return now_ns + ASLEEP_POLL_NS;
        }
        reader->asleep_told_ns = 0;
        call_source(reader, source, now_ns);
    }
    return due_ns(reader, most_due(reader));
}
