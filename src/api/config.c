/* Settings as text: the one parser behind the command line, Python and C. */
#include "api/config.h"

#include "base/duration.h"
#include "base/secrets.h"
#include "record/output.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { VALUE_LIMIT = 65536, LABEL_LIMIT = 1024, HELD_ROW_LIMIT = 1000000, TIME_FORMAT_LIMIT = 200 };

const joules_config default_config = {.settings = {&system_clock, .source = SOURCE_AUTO,
                                                   .history_ns = 300 * NS_PER_S,
                                                   .interval_ns = NS_PER_S},
                                      .rates = RATES_UNSET};

static int replace(char **field, const char *value, size_t length)
{
    char *copy = strndup(value, length);
    if (!copy)
        return JOULES_ENOMEM;
    free(*field);
    *field = copy;
    return 0;
}

static int append(struct strings *strings, const char *value, size_t length)
{
    char **items = (char **)realloc((void *)strings->items, (strings->count + 1) * sizeof *items);
    if (!items)
        return JOULES_ENOMEM;
    strings->items = items;
    items[strings->count] = NULL;
    int error = replace(&items[strings->count], value, length);
    strings->count += !error;
    return error;
}

static void shorten(struct strings *strings, size_t count)
{
    while (strings->count > count)
        free(strings->items[--strings->count]);
}

/* Each setter returns JOULES_EINVAL for a bad value, and may say more than its row's advice. */

static int set_gpus(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    if (value[strspn(value, ", ")] == '\0')
        return JOULES_EINVAL;
    int error = replace(&config->gpus, value, strcasecmp(value, "none") == 0 ? 0 : strlen(value));
    config->settings.gpus = strcasecmp(value, "all") == 0 ? NULL : config->gpus;
    return error;
}

/* Reads a list of names as a set of bits. `name_of` gives each bit's, and NULL past the last. */
static bool parse_set(const char *value, const char *(*name_of)(unsigned), unsigned *set)
{
    unsigned found = 0;
    while (*(value += strspn(value, ", "))) {
        size_t length = strcspn(value, ", ");
        unsigned bit = 0;
        const char *name = NULL;
        while ((name = name_of(bit)) &&
               (strlen(name) != length || strncasecmp(value, name, length) != 0))
            bit++;
        if (!name)
            return false;
        found |= 1U << bit;
        value += length;
    }
    *set = found;
    return found != 0;
}

static const char *kind_name(unsigned bit)
{
    return joules_kind_name((joules_kind)bit);
}

/* In the order of the TELEMETRY_ bits. */
static const char *group_name(unsigned bit)
{
    static const char *const names[] = {"load", "throttle", "limit", "clocks", "processes", NULL};
    return names[bit];
}

static int set_telemetry(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    unsigned groups = strcasecmp(value, "all") == 0 ? TELEMETRY_GRAPHICS - 1 : 0;
    if (!groups && strcasecmp(value, "none") != 0 && !parse_set(value, group_name, &groups))
        return JOULES_EINVAL;
    config->settings.watch.groups =
        groups | (groups & TELEMETRY_PROCESSES ? TELEMETRY_GRAPHICS : 0);
    return 0;
}

static int set_scope(joules_config *config, const char *value, struct text *why)
{
    const unsigned platform = 1U << JOULES_KIND_PLATFORM;
    unsigned scope = SCOPE_ALL;
    if (strcasecmp(value, "all") != 0 && !parse_set(value, kind_name, &scope))
        return JOULES_EINVAL;
    if (scope != SCOPE_ALL && (scope & platform) && scope != platform) {
        text_add(why, "the scope 'platform' includes the other kinds, so give it alone");
        return JOULES_EINVAL;
    }
    config->settings.scope = scope;
    return 0;
}

static int set_require(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    unsigned kinds = 0;
    if (!parse_set(value, kind_name, &kinds))
        return JOULES_EINVAL;
    config->settings.required |= kinds;
    return 0;
}

static int set_source(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    for (enum source source = 0; source <= SOURCE_AUTO; source++)
        if (strcasecmp(value, source_names[source]) == 0) {
            config->settings.source = source;
            return 0;
        }
    return JOULES_EINVAL;
}

static int set_output(joules_config *config, const char *value, struct text *why)
{
    if (strcmp(value, "-") == 0)
        value = "/dev/stdout";
    struct text path = {0};
    bool valid = output_expand(value, &path, why);
    text_free(&path);
    return valid ? replace(&config->output, value, strlen(value)) : JOULES_EINVAL;
}

static int set_duration(int64_t *field_ns, const char *value, int64_t least_ns)
{
    int64_t duration_ns = 0;
    if (!duration_parse(value, &duration_ns) || duration_ns < least_ns ||
        duration_ns > 86400 * NS_PER_S)
        return JOULES_EINVAL;
    *field_ns = duration_ns;
    return 0;
}

static int set_interval(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_duration(&config->settings.interval_ns, value, 100 * NS_PER_US);
}

static int set_history(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_duration(&config->settings.history_ns, value, 10 * NS_PER_S);
}

static int set_either(bool *is_second, const char *value, const char *first, const char *second)
{
    if (strcasecmp(value, first) != 0 && strcasecmp(value, second) != 0)
        return JOULES_EINVAL;
    *is_second = strcasecmp(value, second) == 0;
    return 0;
}

static int set_switch(bool *field, const char *value)
{
    return set_either(field, value, "off", "on");
}

static int set_memory_power(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_switch(&config->settings.memory_power, value);
}

static int set_all_devices(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_switch(&config->settings.all_devices, value);
}

static int set_interference(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    struct watch_settings *watch = &config->settings.watch;
    watch->throttle_only = strcasecmp(value, "throttle") == 0;
    watch->from_within = strcasecmp(value, "within") == 0;
    return set_switch(&watch->checks, watch->throttle_only || watch->from_within ? "on" : value);
}

static int set_readings(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_either(&config->drops_readings, value, "on", "off");
}

static int set_per_node(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_switch(&config->per_node, value);
}

static int set_numbering(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_either(&config->settings.wish.physical, value, "framework", "physical");
}

static int set_dialect(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return set_either(&config->matcha_rows, value, "joules", "matcha");
}

static int set_sensor(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    if (strlen(value) >= sizeof config->settings.wish.sensor)
        return JOULES_EINVAL;
    memcpy(config->settings.wish.sensor, value, strlen(value) + 1);
    return 0;
}

static int set_max_samples(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return count_parse(value, INT64_MAX, &config->settings.max_samples) ? 0 : JOULES_EINVAL;
}

static int set_buffer_count(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return count_parse(value, HELD_ROW_LIMIT, &config->spool.kept_lines) ? 0 : JOULES_EINVAL;
}

static int set_dump_interval(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return count_parse(value, HELD_ROW_LIMIT, &config->spool.batch_lines) ? 0 : JOULES_EINVAL;
}

static int set_time_format(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    if (strlen(value) > TIME_FORMAT_LIMIT)
        return JOULES_EINVAL;
    return replace(&config->time_format, value, strlen(value));
}

static int store_label(struct strings *labels, const char *key, const char *value, struct text *why)
{
    for (size_t i = 0; i < labels->count; i += 2)
        if (strcmp(labels->items[i], key) == 0)
            return replace(&labels->items[i + 1], value, strlen(value));
    if (labels->count == 2 * LABEL_LIMIT) {
        text_printf(why, "there are more than %d labels", LABEL_LIMIT);
        return JOULES_EINVAL;
    }
    int error = append(labels, key, strlen(key));
    if (!error && (error = append(labels, value, strlen(value))))
        shorten(labels, labels->count - 1);
    return error;
}

static int set_label(joules_config *config, const char *value, struct text *why)
{
    const char *key = value + strspn(value, " \t"), *equals = strchr(key, '=');
    if (!equals || equals == key)
        return JOULES_EINVAL;
    size_t length = (size_t)(equals - key);
    while (key[length - 1] == ' ' || key[length - 1] == '\t')
        length--;

    struct text name = {0}, masked = {0};
    text_add_bytes(&name, key, length);
    secrets_add_value(&masked, text_string(&name), equals + 1);
    int error = name.failed || masked.failed
                    ? JOULES_ENOMEM
                    : store_label(&config->labels, text_string(&name), text_string(&masked), why);
    text_free(&name);
    text_free(&masked);
    return error;
}

static int set_run_id(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return replace(&config->run_id, value, strlen(value));
}

static int set_unit(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    if (strlen(value) > UNIT_LENGTH_LIMIT)
        return JOULES_EINVAL;
    memcpy(config->settings.unit, value, strlen(value) + 1);
    return 0;
}

static int set_units(double *units, double others, const char *value, struct text *why)
{
    if (others > 0) {
        text_add(why, "give the units of a step or those of the run, not both");
        return JOULES_EINVAL;
    }
    return amount_parse(value, units) ? 0 : JOULES_EINVAL;
}

static int set_step_units(joules_config *config, const char *value, struct text *why)
{
    return set_units(&config->settings.step_units, config->settings.run_units, value, why);
}

static int set_run_units(joules_config *config, const char *value, struct text *why)
{
    return set_units(&config->settings.run_units, config->settings.step_units, value, why);
}

static int set_region(joules_config *config, const char *value, struct text *why)
{
    return rates_set_region(&config->rates, value, why);
}

static int set_intensity(joules_config *config, const char *value, struct text *why)
{
    return rates_set_intensity(&config->rates, value, why);
}

static int set_pue(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return rates_set_pue(&config->rates, value);
}

static int set_price_kwh(joules_config *config, const char *value, struct text *why)
{
    return rates_set_price(&config->rates, &config->rates.price_kwh, value, why);
}

static int set_price_gpu_hour(joules_config *config, const char *value, struct text *why)
{
    return rates_set_price(&config->rates, &config->rates.price_gpu_hour, value, why);
}

static const struct option {
    const char *key;
    int (*set)(joules_config *config, const char *value, struct text *why);
    const char *advice;
} options[] = {
    {"gpus", set_gpus, "all, none, or numbers or UUIDs such as 0,2"},
    {"numbering", set_numbering, "framework or physical"},
    {"sensor", set_sensor, "a back end's name, as `joules doctor` shows it"},
    {"scope", set_scope, "all, platform, or a list of gpu, cpu and dram"},
    {"require", set_require, "a list of gpu, cpu, dram and platform"},
    {"source", set_source, "auto, buffer, instant, counter or average"},
    {"output", set_output, "a file name"},
    {"readings", set_readings, "on or off"},
    {"dialect", set_dialect, "joules or matcha"},
    {"per_node", set_per_node, "on or off"},
    {"interval", set_interval, "a time from 100us to 24h, such as 250ms"},
    {"history", set_history, "a time from 10s to 24h, such as 30m"},
    {"memory_power", set_memory_power, "on or off"},
    {"telemetry", set_telemetry,
     "none, all, or a list of load, throttle, limit, clocks and processes"},
    {"all_devices", set_all_devices, "on or off"},
    {"interference", set_interference, "on, within, throttle or off"},
    {"max_samples", set_max_samples, "a whole number, 1 or more"},
    {"buffer_count", set_buffer_count, "a whole number from 1 to 1000000"},
    {"dump_interval", set_dump_interval, "a number of samples from 1 to 1000000"},
    {"time_format", set_time_format, "a strftime format of up to 200 bytes, such as %F %T"},
    {"label", set_label, "KEY=VALUE"},
    {"run_id", set_run_id, "any text"},
    {"unit", set_unit, "a name of up to 64 bytes, such as token"},
    {"step_units", set_step_units, "a number above 0 with no separators, such as 4096 or 1.5e6"},
    {"run_units", set_run_units, "a number above 0 with no separators, such as 4096 or 1.5e6"},
    {"region", set_region, "a name such as DE or us-east-1"},
    {"intensity", set_intensity, "gCO2e/kWh from 0 to 5000, or an hourly CSV file"},
    {"pue", set_pue, "a number from 1 to 10, such as 1.2"},
    {"price_kwh", set_price_kwh, "a price such as 0.12, 0.30EUR or, in quotes, '$0.12'"},
    {"price_gpu_hour", set_price_gpu_hour, "a price such as 2.50, 3EUR or, in quotes, '$2.50'"},
};

int joules_config_set(joules_config *config, const char *key, const char *value)
{
    struct text why = {0};
    if (!config || !key || !value)
        return conclude(JOULES_EINVAL, &why);
    for (const struct option *option = options; option < options + sizeof options / sizeof *options;
         option++) {
        if (strcmp(key, option->key) != 0)
            continue;
        if (strlen(value) > VALUE_LIMIT) {
            text_printf(&why, "the %s is longer than the limit of %d bytes", key, VALUE_LIMIT);
            return conclude(JOULES_EINVAL, &why);
        }
        int error = *value ? option->set(config, value, &why) : JOULES_EINVAL;
        if (error == JOULES_EINVAL && why.length == 0)
            text_printf(&why, "bad %s '%.200s'; give %s", key, value, option->advice);
        /* A flight recorder forgets the first readings, without which the rest are of no use. */
        config->settings.keeps_readings = config->output && !config->drops_readings &&
                                          !config->matcha_rows && !config->spool.kept_lines;
        return conclude(error, &why);
    }
    text_printf(&why, "there is no option '%.200s'; joules.h lists them", key);
    return conclude(JOULES_EINVAL, &why);
}

int joules_config_set_command(joules_config *config, const char *const *argv)
{
    int error = config && argv ? 0 : JOULES_EINVAL;
    if (!error)
        shorten(&config->command, 0);
    struct text masked = {0};
    for (size_t i = 0; !error && argv[i]; i++) {
        text_clear(&masked);
        secrets_add_argument(&masked, i > 0 ? argv[i - 1] : "", argv[i]);
        error = masked.failed ? JOULES_ENOMEM
                              : append(&config->command, text_string(&masked), masked.length);
    }
    text_free(&masked);
    return conclude(error, &(struct text){0});
}

int joules_config_new(joules_config **config)
{
    *config = malloc(sizeof **config);
    if (*config)
        **config = default_config;
    return conclude(*config ? 0 : JOULES_ENOMEM, &(struct text){0});
}

void joules_config_free(joules_config *config)
{
    if (!config)
        return;
    shorten(&config->command, 0);
    shorten(&config->labels, 0);
    free((void *)config->command.items);
    free((void *)config->labels.items);
    free(config->gpus);
    free(config->output);
    free(config->run_id);
    rates_free(&config->rates);
    free(config->time_format);
    free(config);
}
