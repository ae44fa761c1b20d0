/* Prints every channel, one raw read of each of its sources, and the notices, as one JSON object.
 */
#include "base/json.h"
#include "sensor/sensor.h"

#include <stdio.h>

/* A value, or the word for why there is none. */
static void add_reading(struct text *out, const char *key, enum read_status status, double value)
{
    static const char *const words[] = {
        [READ_UNSUPPORTED] = "unsupported", [READ_FAILED] = "failed", [READ_LOST] = "lost"};
    if (status == READ_OK)
        json_number(out, key, value, 6);
    else
        json_text(out, key, words[status]);
}

static void add_buffer(struct text *out, const char *key, const struct port *port,
                       int64_t *after_wall_ns)
{
    struct buffer_entry entries[BUFFER_CAPACITY];
    size_t count;
    enum read_status status = port_buffer(port, *after_wall_ns, entries, &count);
    if (status != READ_OK) {
        add_reading(out, key, status, 0);
        return;
    }
    json_begin_array(out, key);
    for (size_t i = 0; i < count; i++) {
        json_begin_array(out, NULL);
        json_int(out, NULL, entries[i].wall_ns);
        json_number(out, NULL, entries[i].power_w, 3);
        json_end_array(out);
        *after_wall_ns = entries[i].wall_ns;
    }
    json_end_array(out);
}

static void add_readings(struct text *out, const struct port *port)
{
    static const char *const domains[] = {"instant_w", "average_w", "memory_w"};
    for (enum power_domain domain = POWER_INSTANT; domain <= POWER_MEMORY; domain++) {
        double power_w = 0;
        enum read_status status = port_power(port, domain, &power_w);
        add_reading(out, domains[domain], status, power_w);
    }
    const char *const *routes = port->sensor->counter_routes;
    json_begin_array(out, "counter_j");
    for (size_t route = 0; route == 0 || (routes && routes[route]); route++) {
        uint64_t ticks = 0;
        enum read_status status = port_counter(port, route, &ticks);
        add_reading(out, NULL, status, (double)ticks * port->channel.counter_unit_j);
    }
    json_end_array(out);
    int64_t after_wall_ns = 0;
    add_buffer(out, "buffer", port, &after_wall_ns);
    add_buffer(out, "buffer_again", port, &after_wall_ns);
}

static void add_port(struct text *out, const struct port *port)
{
    const struct channel *channel = &port->channel;
    json_begin_object(out, NULL);
    json_text(out, "sensor", port->sensor->name);
    json_text(out, "id", channel->id);
    json_text(out, "name", channel->name);
    json_int(out, "kind", channel->kind);
    json_int(out, "index", channel->index);
    json_bool(out, "inside", channel->inside);
    json_bool(out, "shared", channel->shared);
    json_bool(out, "counter_lossy", channel->counter_lossy);
    json_float(out, "power_limit_w", channel->power_limit_w);
    json_float(out, "max_power_w", channel->max_power_w);
    json_int(out, "period_ns", channel->period_ns);
    json_int(out, "window_ns", channel->window_ns);
    json_int(out, "counter_range", (int64_t)channel->counter_range);
    add_readings(out, port);
    json_end_object(out);
}

int main(void)
{
    struct hardware hardware;
    struct notices notices = {0};
    if (hardware_open(&hardware, &notices) != 0)
        return 1;

    struct text out = {0};
    json_begin_object(&out, NULL);
    json_begin_array(&out, "ports");
    for (size_t i = 0; i < hardware.port_count; i++)
        add_port(&out, &hardware.ports[i]);
    json_end_array(&out);
    json_begin_array(&out, "notices");
    const joules_notice *notice;
    for (size_t i = 0; (notice = notices_at(&notices, i)); i++) {
        json_begin_object(&out, NULL);
        json_text(&out, "sensor", notice->sensor);
        json_text(&out, "code", notice->code);
        json_text(&out, "message", notice->message);
        json_text(&out, "fix", notice->fix);
        json_bool(&out, "warning", notice->warning);
        json_end_object(&out);
    }
    json_end_array(&out);
    json_end_object(&out);
    puts(text_string(&out));

    text_free(&out);
    notices_free(&notices);
    hardware_close(&hardware);
    return 0;
}
