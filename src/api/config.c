/* Settings as text: the one parser behind the command line, Python and C. */
#include "api/config.h"

#include "api/error.h"
#include "api/session.h"
#include "base/array.h"
#include "base/duration.h"
#include "base/numbers.h"
#include "base/secrets.h"
#include "record/output.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { VALUE_LIMIT = 65536, LABEL_LIMIT = 1024, HELD_ROW_LIMIT = 1000000 };

const joules_config default_config = {
    .settings = {&system_clock, .source = SOURCE_AUTO, .keeps_readings = true,
                 .history_ns = 300 * NS_PER_S, .interval_ns = NS_PER_S},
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
    char *copy = ARRAY_RESERVE(strings->items, strings->capacity, strings->count + 1)
                     ? strndup(value, length)
                     : NULL;
    if (copy)
        strings->items[strings->count++] = copy;
    return copy ? 0 : JOULES_ENOMEM;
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

static const char *kind_of_bit(unsigned bit)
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
    if (strcasecmp(value, "all") != 0 && !parse_set(value, kind_of_bit, &scope))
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
    if (!parse_set(value, kind_of_bit, &kinds))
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

static int set_interference(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    bool within = strcasecmp(value, "within") == 0, throttle = strcasecmp(value, "throttle") == 0;
    bool checks = within || throttle || strcasecmp(value, "on") == 0;
    if (!checks && strcasecmp(value, "off") != 0)
        return JOULES_EINVAL;
    struct watch_settings *watch = &config->settings.watch;
    *watch = (struct watch_settings){watch->groups, checks, throttle, within, watch->job_pid};
    return 0;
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

static int set_units(double *units, double others, const char *value, struct text *why)
{
    if (others > 0) {
        text_add(why, "give the units of a step or those of the run, not both");
        return JOULES_EINVAL;
    }
    return amount_parse(value, units) ? 0 : JOULES_EINVAL;
}

static int set_idle(joules_config *config, const char *value, struct text *why)
{
    (void)why;
    return amount_parse(value, &config->settings.idle_w) ? 0 : JOULES_EINVAL;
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

enum setting_type {
    SETTING_OWN,      /* It has a setter of its own. */
    SETTING_SWITCH,   /* bool: "on" or "off", unless the row has other words. */
    SETTING_DURATION, /* int64_t: from `limit` to a day. */
    SETTING_COUNT,    /* uint64_t: from 1 to `limit`. */
    SETTING_NAME,     /* An array of `limit` bytes. */
    SETTING_TEXT,     /* char *, which the config owns. */
};

#define FIELD(type, member) SETTING_##type, offsetof(joules_config, member)
#define NAME_FIELD(member) FIELD(NAME, member), sizeof default_config.member
#define AMOUNT "a number above 0 with no separators, such as 4096 or 1.5e6"

static const struct setting {
    const char *key;
    const char *advice;
    enum setting_type type;
    size_t offset;
    int64_t limit;
    const char *true_word, *false_word;
    int (*set)(joules_config *config, const char *value, struct text *why);
} settings[] = {
    {"gpus", "all, none, or numbers or UUIDs such as 0,2", .set = set_gpus},
    {"numbering", "framework or physical", FIELD(SWITCH, settings.wish.physical),
     .true_word = "physical", "framework"},
    {"sensor", "a back end's name, as `joules doctor` shows it", NAME_FIELD(settings.wish.sensor)},
    {"scope", "all, platform, or a list of gpu, cpu and dram", .set = set_scope},
    {"require", "a list of gpu, cpu, dram and platform", .set = set_require},
    {"source", "auto, buffer, instant, counter or average", .set = set_source},
    {"output", "a file name", .set = set_output},
    {"readings", "on or off", FIELD(SWITCH, settings.keeps_readings)},
    {"per_node", "on or off", FIELD(SWITCH, per_node)},
    {"interval", "a time from 100us to 24h, such as 250ms", FIELD(DURATION, settings.interval_ns),
     100 * NS_PER_US},
    {"history", "a time from 10s to 24h, such as 30m", FIELD(DURATION, settings.history_ns),
     10 * NS_PER_S},
    {"memory_power", "on or off", FIELD(SWITCH, settings.memory_power)},
    {"telemetry", "none, all, or a list of load, throttle, limit, clocks and processes",
     .set = set_telemetry},
    {"all_devices", "on or off", FIELD(SWITCH, settings.all_devices)},
    {"interference", "on, within, throttle or off", .set = set_interference},
    {"max_samples", "a whole number, 1 or more", FIELD(COUNT, settings.max_samples), INT64_MAX},
    {"buffer_count", "a whole number from 1 to 1000000", FIELD(COUNT, spool.kept_lines),
     HELD_ROW_LIMIT},
    {"dump_interval", "a number of samples from 1 to 1000000", FIELD(COUNT, spool.batch_lines),
     HELD_ROW_LIMIT},
    {"label", "KEY=VALUE", .set = set_label},
    {"run_id", "any text", FIELD(TEXT, run_id)},
    {"unit", "a name of up to 64 bytes, such as token", NAME_FIELD(settings.unit)},
    {"step_units", AMOUNT, .set = set_step_units},
    {"run_units", AMOUNT, .set = set_run_units},
    {"idle_w", AMOUNT, .set = set_idle},
    {"region", "a name such as DE or us-east-1", .set = set_region},
    {"intensity", "gCO2e/kWh from 0 to 5000, or an hourly CSV file", .set = set_intensity},
    {"pue", "a number from 1 to 10, such as 1.2", .set = set_pue},
    {"price_kwh", "a price such as 0.12, 0.30EUR or, in quotes, '$0.12'", .set = set_price_kwh},
    {"price_gpu_hour", "a price such as 2.50, 3EUR or, in quotes, '$2.50'",
     .set = set_price_gpu_hour},
    {0},
};

static int apply(const struct setting *setting, joules_config *config, const char *value,
                 struct text *why)
{
    void *field = (char *)config + setting->offset;
    switch (setting->type) {
    case SETTING_SWITCH: {
        bool on = strcasecmp(value, setting->true_word ? setting->true_word : "on") == 0;
        if (!on && strcasecmp(value, setting->false_word ? setting->false_word : "off") != 0)
            return JOULES_EINVAL;
        *(bool *)field = on;
        return 0;
    }
    case SETTING_DURATION: {
        int64_t duration_ns = 0;
        if (!duration_parse(value, &duration_ns) || duration_ns < setting->limit ||
            duration_ns > 86400 * NS_PER_S)
            return JOULES_EINVAL;
        *(int64_t *)field = duration_ns;
        return 0;
    }
    case SETTING_COUNT:
        return count_parse(value, (uint64_t)setting->limit, field) ? 0 : JOULES_EINVAL;
    case SETTING_NAME:
        if (strlen(value) >= (size_t)setting->limit)
            return JOULES_EINVAL;
        memcpy(field, value, strlen(value) + 1);
        return 0;
    case SETTING_TEXT:
        return replace((char **)field, value, strlen(value));
    default:
        return setting->set(config, value, why);
    }
}

int joules_config_set(joules_config *config, const char *key, const char *value)
{
    struct text why = {0};
    int error = JOULES_EINVAL;
    if (!config || !key || !value)
        return keep_error(error, &why);
    const struct setting *setting = settings;
    while (setting->key && strcmp(setting->key, key) != 0)
        setting++;
    if (!setting->key)
        text_printf(&why, "there is no option '%.200s'; joules.h lists them", key);
    else if (strlen(value) > VALUE_LIMIT)
        text_printf(&why, "the %s is longer than the limit of %d bytes", key, VALUE_LIMIT);
    else if (*value)
        error = apply(setting, config, value, &why);
    if (error == JOULES_EINVAL && why.length == 0)
        text_printf(&why, "bad %s '%.200s'; give %s", key, value, setting->advice);
    return keep_error(error, &why);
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
    return keep_error(error, &(struct text){0});
}

int joules_config_new(joules_config **config)
{
    *config = malloc(sizeof **config);
    if (*config)
        **config = default_config;
    return keep_error(*config ? 0 : JOULES_ENOMEM, &(struct text){0});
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
    free(config);
}

struct config_view config_view(const joules_config *config)
{
    return (struct config_view){.run_id = config->run_id,
                                .has_output = config->output != NULL,
                                .has_gpus = config->gpus != NULL,
                                .has_run_units = config->settings.run_units > 0,
                                .has_requirement = config->settings.required != 0,
                                .interval_ns = config->settings.interval_ns,
                                .command_nodes = config->command_nodes,
                                .labels = config->labels.items,
                                .label_count = config->labels.count / 2,
                                .rates = &config->rates,
                                .idle_w = config->settings.idle_w};
}

void config_set_onlooker(joules_config *config)
{
    config->settings.wish.onlooker = true;
}

void config_keep_rows(joules_config *config)
{
    config->keeps_rows = true;
}

void config_set_job_pid(joules_config *config, pid_t pid)
{
    config->settings.watch.job_pid = pid;
}

void config_set_command_nodes(joules_config *config, long count)
{
    config->command_nodes = count;
}

void config_set_request_hook(joules_config *config,
                             void (*settled)(void *, const char *model, const joules_share *),
                             void *context)
{
    config->request_hook = (struct request_hook){settled, context};
}

void config_set_row_style(joules_config *config, struct row_style style)
{
    config->style = style;
}

void config_set_claim(joules_config *config, bool (*claim)(void *, const struct channel *),
                      void *context, unsigned part)
{
    config->settings.claim = claim;
    config->settings.claim_context = context;
    config->part = part;
}
