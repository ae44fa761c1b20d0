/*
 * A protobuf message is a row of fields, each with a number and a form. A nested message follows
 * its length, which is not known until it ends. So the length always takes four bytes, as the
 * format allows, and is filled in afterwards.
 */
#include "net/otlp_message.h"

#include "joules.h"

#include <string.h>

enum wire_form { VARINT = 0, FIXED64 = 1, DELIMITED = 2 };
enum { LENGTH_BYTES = 4, CUMULATIVE = 2 };

/* How many fields are open inside each of these. */
enum { IN_SCOPE = 2, IN_INSTRUMENT = 4 };

/* The fields' numbers, from opentelemetry-proto. */
enum {
    REQUEST_RESOURCE_METRICS = 1,
    RESOURCE_METRICS_RESOURCE = 1,
    RESOURCE_METRICS_SCOPE_METRICS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_METRICS_SCOPE = 1,
    SCOPE_METRICS_METRICS = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    METRIC_NAME = 1,
    METRIC_DESCRIPTION = 2,
    METRIC_UNIT = 3,
    METRIC_GAUGE = 5,
    METRIC_SUM = 7,
    METRIC_HISTOGRAM = 9,
    INSTRUMENT_POINTS = 1,
    INSTRUMENT_TEMPORALITY = 2,
    SUM_IS_MONOTONIC = 3,
    POINT_START_TIME = 2,
    POINT_TIME = 3,
    NUMBER_AS_DOUBLE = 4,
    NUMBER_ATTRIBUTES = 7,
    BUCKETS_COUNT = 4,
    BUCKETS_SUM = 5,
    BUCKETS_COUNTS = 6,
    BUCKETS_BOUNDS = 7,
    BUCKETS_ATTRIBUTES = 9,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
};

/* ---- Protobuf, for fields numbered under 16 ---- */

static void add_byte(struct otlp_message *message, uint64_t value)
{
    text_add_bytes(message->out, &(char){(char)value}, 1);
}

static void add_small(struct otlp_message *message, unsigned field, unsigned below_128)
{
    add_byte(message, field << 3 | VARINT);
    add_byte(message, below_128);
}

static void add_word(struct otlp_message *message, uint64_t word)
{
    for (int shift = 0; shift < 64; shift += 8)
        add_byte(message, word >> shift);
}

static void add_fixed(struct otlp_message *message, unsigned field, uint64_t word)
{
    add_byte(message, field << 3 | FIXED64);
    add_word(message, word);
}

static uint64_t bits_of(double value)
{
    uint64_t word = 0;
    memcpy(&word, &value, sizeof word);
    return word;
}

static void open_field(struct otlp_message *message, unsigned field)
{
    add_byte(message, field << 3 | DELIMITED);
    message->lengths_at[message->depth++] = message->out->length;
    text_add_bytes(message->out, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
}

static void close_field(struct otlp_message *message)
{
    struct text *out = message->out;
    size_t at = message->lengths_at[--message->depth], length = out->length - at - LENGTH_BYTES;
    for (size_t i = 0; !out->failed && i < LENGTH_BYTES; i++, length >>= 7)
        out->bytes[at + i] = (char)((length & 0x7F) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void close_to(struct otlp_message *message, size_t depth)
{
    while (message->depth > depth)
        close_field(message);
}

/* One byte that is not UTF-8 would make a collector refuse the whole request. */
static void add_string(struct otlp_message *message, unsigned field, const char *string)
{
    open_field(message, field);
    for (size_t length = 0; *string; string += length ? length : 1)
        if ((length = utf8_length(string)))
            text_add_bytes(message->out, string, length);
        else
            text_add(message->out, "\xEF\xBF\xBD");
    close_field(message);
}

/* ---- OTLP ---- */

static void add_attribute(struct otlp_message *message, unsigned field, const char *key,
                          const char *value)
{
    open_field(message, field);
    add_string(message, ATTRIBUTE_KEY, key);
    open_field(message, ATTRIBUTE_VALUE);
    add_string(message, VALUE_STRING, value);
    close_field(message);
    close_field(message);
}

void otlp_describe(struct text *resource, const char *key, const char *value)
{
    add_attribute(&(struct otlp_message){resource}, RESOURCE_ATTRIBUTES, key, value);
}

void otlp_begin(struct otlp_message *message, const struct text *resource, const char *scope)
{
    message->out->failed |= resource->failed;
    open_field(message, REQUEST_RESOURCE_METRICS);
    open_field(message, RESOURCE_METRICS_RESOURCE);
    text_add_bytes(message->out, text_string(resource), resource->length);
    close_field(message);
    open_field(message, RESOURCE_METRICS_SCOPE_METRICS);
    open_field(message, SCOPE_METRICS_SCOPE);
    add_string(message, SCOPE_NAME, scope);
    add_string(message, SCOPE_VERSION, joules_version());
    close_field(message);
}

void otlp_end(struct otlp_message *message)
{
    close_to(message, 0);
}

void otlp_metric(struct otlp_message *message, enum otlp_instrument instrument, const char *name,
                 const char *unit, const char *description)
{
    static const unsigned fields[] = {[OTLP_GAUGE] = METRIC_GAUGE,
                                      [OTLP_COUNTER] = METRIC_SUM,
                                      [OTLP_HISTOGRAM] = METRIC_HISTOGRAM};
    message->instrument = instrument;
    close_to(message, IN_SCOPE);
    open_field(message, SCOPE_METRICS_METRICS);
    add_string(message, METRIC_NAME, name);
    add_string(message, METRIC_DESCRIPTION, description);
    add_string(message, METRIC_UNIT, unit);
    open_field(message, fields[instrument]);
    if (instrument != OTLP_GAUGE)
        add_small(message, INSTRUMENT_TEMPORALITY, CUMULATIVE);
    if (instrument == OTLP_COUNTER)
        add_small(message, SUM_IS_MONOTONIC, true);
}

static void open_point(struct otlp_message *message)
{
    close_to(message, IN_INSTRUMENT);
    open_field(message, INSTRUMENT_POINTS);
    if (message->instrument != OTLP_GAUGE)
        add_fixed(message, POINT_START_TIME, (uint64_t)message->start_wall_ns);
    add_fixed(message, POINT_TIME, (uint64_t)message->wall_ns);
}

void otlp_point(struct otlp_message *message, double value)
{
    open_point(message);
    add_fixed(message, NUMBER_AS_DOUBLE, bits_of(value));
}

void otlp_buckets(struct otlp_message *message, size_t bound_count, const double *bounds,
                  const double *counts, double sum)
{
    uint64_t count = 0;
    open_point(message);
    open_field(message, BUCKETS_COUNTS);
    for (size_t i = 0; i <= bound_count; i++) {
        add_word(message, (uint64_t)counts[i]);
        count += (uint64_t)counts[i];
    }
    close_field(message);
    open_field(message, BUCKETS_BOUNDS);
    for (size_t i = 0; i < bound_count; i++)
        add_word(message, bits_of(bounds[i]));
    close_field(message);
    add_fixed(message, BUCKETS_COUNT, count);
    add_fixed(message, BUCKETS_SUM, bits_of(sum));
}

void otlp_attribute(struct otlp_message *message, const char *key, const char *value)
{
    add_attribute(message,
                  message->instrument == OTLP_HISTOGRAM ? BUCKETS_ATTRIBUTES : NUMBER_ATTRIBUTES,
                  key, value);
}
