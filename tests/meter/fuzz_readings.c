/* Feeds any text to a replay as readings. The first byte chooses the kind of device. */
#include "acquire/reading_text.h"
#include "record/replay.h"

#include <stdlib.h>
#include <string.h>

#define MS NS_PER_MS
/* Where the virtual clock is when the samples' runs start. */
#define ORIGIN_NS (1001 * NS_PER_S)

static const struct channel channels[] = {
    {.period_ns = 100 * MS, .window_ns = 25 * MS, .filter_ns = 13 * MS, .power_limit_w = 700},
    {.period_ns = 100 * MS,
     .window_ns = 100 * MS,
     .slow_period_ns = 500 * MS,
     .counter_lossy = true},
    {.period_ns = 20 * MS, .window_ns = 10 * MS},
    {.period_ns = MS, .sample_ns = 20 * MS, .counter_on_trial = true},
    {.counter_range = 1 << 20, .can_rest = true},
    {.window_ns = 1000 * MS, .batch_ns = 3000 * MS},
};

static void check_row(void *context, size_t number, const struct text *row)
{
    (void)context, (void)number;
    if (row->length == 0 || row->bytes[row->length - 1] != '\n' ||
        strstr(row->bytes, "energy_j\":-"))
        abort();
}

/* The run starts where the text says that it does. */
static int64_t start_ns(const char *letters)
{
    struct reading_context context = {0};
    struct reading reading;
    while (reading_parse(&context, &letters, &reading))
        if (reading.kind == READING_START && reading.value > ORIGIN_NS &&
            reading.value < 2 * ORIGIN_NS)
            return (int64_t)reading.value;
    return ORIGIN_NS + NS_PER_S;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    char *letters = strndup((const char *)data + 1, size - 1);
    struct replay_device device = {channels[data[0] % (sizeof channels / sizeof *channels)], true};
    device.channel.max_power_w = 2000;
    device.channel.counter_unit_j = 1e-3;
    const struct replay_window windows[] = {
        {"a", 0, 130 * MS}, {"b", 130 * MS, 900 * MS}, {NULL, 0, 1500 * MS, 1}};
    struct replay *replay = replay_new(&(struct replay_setup){
        &device, 1, SOURCE_AUTO, ORIGIN_NS, start_ns(letters), 10 * NS_PER_S, NS_PER_S,
        .description = {"fuzz", "0"}, windows, 3, (int64_t[]){NS_PER_S}, 1, check_row});
    if (replay_readings(replay, 0, letters)) {
        replay_advance(replay, NS_PER_S);
        replay_finish(replay, 2 * NS_PER_S);
    }
    replay_free(replay);
    free(letters);
    return 0;
}
