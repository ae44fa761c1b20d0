/* Differences are taken modulo 2^64, so that any value at all is written and read back exactly. */
#include "acquire/reading_text.h"

#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* A reading's first letter is its kind, plus these. */
enum { KIND_BITS = 15, HAS_TOOK = 16, HAS_STAMP = 32 };
/* A number is five bits to a letter, the lowest first, with this added to all but the last. */
enum { MORE = 32 };

/* Far enough from the ends of the type that the analysis can add and subtract them. */
#define LATEST_NS (INT64_MAX / 4)

static void put(struct text *text, uint64_t number)
{
    for (; number >= MORE; number /= MORE)
        text_add_bytes(text, &alphabet[MORE + number % MORE], 1);
    text_add_bytes(text, &alphabet[number], 1);
}

/* Small numbers of either sign stay short: 0, -1, 1, -2 become 0, 1, 2, 3. */
static void put_signed(struct text *text, uint64_t number)
{
    put(text, number << 1 ^ (0 - (number >> 63)));
}

static uint64_t ticks(int64_t time_ns)
{
    return (uint64_t)(time_ns / READING_TICK_NS);
}

/* A drain's stamp is in ticks, like its entries'. A counter's is finer. */
static int64_t stamp_unit_ns(enum reading_kind kind)
{
    return kind == READING_DRAIN ? READING_TICK_NS : NS_PER_US;
}

void reading_write(struct reading_context *context, const struct reading *reading,
                   struct text *text)
{
    enum reading_kind kind = reading->kind;
    struct reading_fields *last = &context->kinds[kind];
    bool is_entry = kind == READING_ENTRY, has_took = ticks(reading->took_ns) != last->took;
    bool has_stamp = !is_entry && reading->stamp_ns != 0;
    text_add_bytes(text, &alphabet[kind + HAS_TOOK * has_took + HAS_STAMP * has_stamp], 1);

    uint64_t time = ticks(is_entry ? reading->stamp_ns : reading->time_ns);
    put_signed(text, time - last->time - last->step);
    if (has_took)
        put(text, ticks(reading->took_ns));
    if (kind <= READING_AVERAGE)
        put_signed(text, time - ticks(reading->previous_ns));
    if (has_stamp) {
        uint64_t stamp = (uint64_t)(reading->stamp_ns / stamp_unit_ns(kind));
        put_signed(text, stamp - last->stamp);
        last->stamp = stamp;
    }
    if (kind != READING_DRAIN)
        put_signed(text, reading->value - last->value);
    *last = (struct reading_fields){time, last->time ? time - last->time : 0,
                                    ticks(reading->took_ns), reading->value, last->stamp};
}

/* Sets *letters to NULL at anything but a letter of the alphabet. */
static unsigned take_letter(const char **letters)
{
    const char *found = *letters && **letters ? strchr(alphabet, **letters) : NULL;
    *letters = found ? *letters + 1 : NULL;
    return found ? (unsigned)(found - alphabet) : 0;
}

static uint64_t take(const char **letters)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 5) {
        unsigned letter = take_letter(letters);
        number |= (uint64_t)(letter % MORE) << shift;
        if (letter < MORE)
            return number;
    }
    *letters = NULL;
    return 0;
}

static uint64_t take_signed(const char **letters)
{
    uint64_t number = take(letters);
    return number >> 1 ^ (0 - (number & 1));
}

static int64_t checked_ns(uint64_t count, int64_t unit_ns, const char **letters)
{
    if (count <= (uint64_t)(LATEST_NS / unit_ns))
        return (int64_t)count * unit_ns;
    *letters = NULL;
    return 0;
}

bool reading_parse(struct reading_context *context, const char **letters, struct reading *reading)
{
    unsigned first = take_letter(letters);
    enum reading_kind kind = first & KIND_BITS;
    if (kind >= READING_KINDS)
        return false;
    struct reading_fields *last = &context->kinds[kind];
    uint64_t time = last->time + last->step + take_signed(letters);
    last->step = last->time ? time - last->time : 0;
    last->time = time;
    *reading = (struct reading){kind};
    *(kind == READING_ENTRY ? &reading->stamp_ns : &reading->time_ns) =
        checked_ns(time, READING_TICK_NS, letters);
    if (first & HAS_TOOK)
        last->took = take(letters);
    reading->took_ns = checked_ns(last->took, READING_TICK_NS, letters);
    if (kind <= READING_AVERAGE)
        reading->previous_ns = checked_ns(time - take_signed(letters), READING_TICK_NS, letters);
    if (first & HAS_STAMP)
        reading->stamp_ns =
            checked_ns(last->stamp += take_signed(letters), stamp_unit_ns(kind), letters);
    if (kind != READING_DRAIN)
        reading->value = last->value += take_signed(letters);
    if (kind == READING_START || kind == READING_STOP)
        checked_ns(reading->value, 1, letters);
    return *letters != NULL;
}
