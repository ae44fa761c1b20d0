/* Makes every combination of command, parameter values and power limit. */
#include "base/duration.h"
#include "base/numbers.h"
#include "base/secrets.h"
#include "bench/bench.h"
#include "render/message.h"
#include "trial/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

/* Ends each value with a NUL, without the spaces around it. "\," is a comma within a value. */
static bool split_values(struct parameter *parameter, const char *list)
{
    char *end = parameter->values = malloc(strlen(list) + 1);
    for (const char *at = list; end; at++) {
        const char *start = end;
        for (at += strspn(at, " "); *at && *at != ','; at++) {
            at += at[0] == '\\' && at[1] == ',';
            *end++ = *at;
        }
        while (end > start && end[-1] == ' ')
            end--;
        *end++ = '\0';
        parameter->count++;
        if (!*at)
            break;
    }
    return end;
}

static bool add_parameter(struct bench *bench, const char *name, const char *list)
{
    if (!name || !list || !*list || !*name || name[strspn(name, name_letters)]) {
        say("--parameter needs a name and a list, as in --parameter size 1,2,4 'run {size}'");
        return false;
    }
    for (size_t i = 0; i < bench->parameter_count; i++)
        if (strcmp(bench->parameters[i].name, name) == 0) {
            say("--parameter: '%s' is given twice; put all its values in one list", name);
            return false;
        }
    if (bench->parameter_count == MOST_PARAMETERS) {
        say("--parameter: there can be at most %d", MOST_PARAMETERS);
        return false;
    }
    struct parameter *parameter = &bench->parameters[bench->parameter_count++];
    parameter->name = name;
    if (split_values(parameter, list))
        return true;
    say("out of memory");
    return false;
}

bool parameters_take(struct bench *bench, int *argc, char **argv)
{
    static const char joined[] = "--parameter=";
    int kept = 1, next = 1;
    while (next < *argc && strcmp(argv[next], "--") != 0) {
        char *word = argv[next++];
        const char *name;
        if (strncmp(word, joined, strlen(joined)) == 0) {
            name = word + strlen(joined);
        } else if (strcmp(word, "--parameter") == 0 || strcmp(word, "-L") == 0) {
            name = next < *argc ? argv[next++] : NULL;
        } else {
            argv[kept++] = word;
            continue;
        }
        if (!add_parameter(bench, name, next < *argc ? argv[next++] : NULL))
            return false;
    }
    while (next < *argc)
        argv[kept++] = argv[next++];
    argv[ *argc = kept] = NULL;
    return true;
}

bool limits_parse(struct bench *bench, const char *list)
{
    for (const char *at = list;; at++) {
        char *end;
        double limit_w = strtod(at, &end);
        at = end + strspn(end, " Ww");
        if (!(limit_w > 0 && isfinite(limit_w)) || (*at && *at != ',')) {
            say("--power-limits: '%s' is not a list of watts such as 700,600,500", list);
            return false;
        }
        for (size_t i = 0; i < bench->limit_count; i++)
            if (bench->limits_w[i] == limit_w) {
                say("--power-limits: %g W is listed twice", limit_w);
                return false;
            }
        if (bench->limit_count == MOST_LIMITS) {
            say("--power-limits: there can be at most %d", MOST_LIMITS);
            return false;
        }
        bench->limits_w[bench->limit_count++] = limit_w;
        if (!*at)
            return true;
    }
}

static bool starts_with_placeholder(const char *at, const char *name)
{
    size_t length = strlen(name);
    return at[0] == '{' && strncmp(at + 1, name, length) == 0 && at[1 + length] == '}';
}

static bool mentions(const char *template, const char *name)
{
    for (const char *at = template; at && *at; at++)
        if (starts_with_placeholder(at, name))
            return true;
    return false;
}

static bool uses(const struct bench *bench, const char *command, size_t parameter)
{
    const char *name = bench->parameters[parameter].name;
    return mentions(command, name) || mentions(bench->prepare, name);
}

/* Braces around anything else are the shell's. */
static void fill_in(struct text *out, const char *template, const struct bench *bench,
                    const struct variant *variant)
{
    for (const char *at = template; at && *at; at++) {
        size_t i = 0;
        while (i < bench->parameter_count &&
               !starts_with_placeholder(at, bench->parameters[i].name))
            i++;
        if (i == bench->parameter_count || !variant->values[i]) {
            text_add_bytes(out, at, 1);
        } else {
            text_add(out, variant->values[i]);
            at += strlen(bench->parameters[i].name) + 1;
        }
    }
}

static double count_variants(const struct bench *bench, const char *command)
{
    double count = bench->limit_count > 0 ? (double)bench->limit_count : 1;
    for (size_t i = 0; i < bench->parameter_count; i++)
        if (uses(bench, command, i))
            count *= (double)bench->parameters[i].count;
    return count;
}

/* Whether the value has gone from a command once that is masked. */
static bool is_masked_in(const struct text *command, const char *value)
{
    struct text masked = {0};
    secrets_add_line(&masked, text_string(command));
    bool gone = strstr(text_string(command), value) && !strstr(text_string(&masked), value);
    text_free(&masked);
    return gone;
}

/* A parameter is a secret by its own name, or by its place in a command. */
static void mask_variant(const struct bench *bench, const char *command, struct variant *variant)
{
    struct text text = {0};
    for (size_t i = 0; i < bench->parameter_count; i++) {
        const char *name = bench->parameters[i].name, *value = variant->values[i];
        if (!value || mentions(bench->units, name))
            continue;
        secrets_add_value(&text, name, value);
        if (strcmp(text_string(&text), value) != 0 || is_masked_in(&variant->command, value) ||
            is_masked_in(&variant->prepare, value))
            variant->values[i] = SECRET_MASK;
        text_clear(&text);
    }
    fill_in(&text, command, bench, variant);
    secrets_add_line(&variant->shown, text_string(&text));
    text_free(&text);
}

/* The digits of `number` choose the values: the limit's is the lowest, the first parameter's the
 * highest. */
static bool make_variant(const struct bench *bench, const char *command, size_t number,
                         struct variant *variant)
{
    variant->limit_w = NAN;
    if (bench->limit_count > 0) {
        variant->limit_w = bench->limits_w[number % bench->limit_count];
        number /= bench->limit_count;
    }
    for (size_t i = bench->parameter_count; i-- > 0;) {
        const struct parameter *parameter = &bench->parameters[i];
        if (!uses(bench, command, i))
            continue;
        variant->values[i] = parameter->values;
        for (size_t skipped = number % parameter->count; skipped > 0; skipped--)
            variant->values[i] += strlen(variant->values[i]) + 1;
        number /= parameter->count;
    }
    fill_in(&variant->command, command, bench, variant);
    fill_in(&variant->prepare, bench->prepare, bench, variant);
    mask_variant(bench, command, variant);

    text_add(&variant->job, text_string(&variant->shown));
    for (size_t i = 0; i < bench->parameter_count; i++)
        if (variant->values[i] && !mentions(command, bench->parameters[i].name))
            text_printf(&variant->job, " (%s=%s)", bench->parameters[i].name, variant->values[i]);
    text_add(&variant->name, text_string(&variant->job));
    if (bench->limit_count > 0)
        text_printf(&variant->name, " at %g W", variant->limit_w);
    return !variant->command.failed && !variant->prepare.failed && !variant->shown.failed &&
           !variant->job.failed && !variant->name.failed;
}

/* `command` is its place among the commands. One value serves them all. */
static bool find_units(const struct bench *bench, const struct parameter *list, size_t command,
                       size_t index)
{
    const char *template = list->values;
    for (size_t skipped = command % list->count; skipped > 0; skipped--)
        template += strlen(template) + 1;
    struct text value = {0};
    fill_in(&value, template, bench, &bench->variants[index]);
    bool good = amount_parse(text_string(&value), &bench->plan.subjects[index].units);
    if (!good)
        say("--units-per-run: '%s' is not a number above zero, or a parameter of '%s' that is one",
            text_string(&value), text_string(&bench->variants[index].job));
    text_free(&value);
    return good;
}

static bool give_units(const struct bench *bench, char *const *commands)
{
    struct parameter list = {0};
    size_t count = 0, index = 0;
    while (commands[count])
        count++;
    bool good = split_values(&list, bench->units);
    if (!good)
        say("out of memory");
    else if (!(good = list.count == 1 || list.count == count))
        say("--units-per-run: '%s' has %zu values; give one for each command, or one for all",
            bench->units, list.count);
    for (size_t i = 0; i < count; i++)
        for (size_t left = (size_t)count_variants(bench, commands[i]); good && left > 0; left--)
            good = find_units(bench, &list, i, index++);
    free(list.values);
    return good;
}

static bool check_commands(const struct bench *bench, char *const *commands)
{
    for (char *const *command = commands; *command; command++)
        if ((*command)[strspn(*command, " \t\r\n")] == '\0') {
            say("command %d is empty", (int)(command - commands) + 1);
            return false;
        }
    for (size_t i = 0; i < bench->parameter_count; i++) {
        char *const *command = commands;
        while (*command && !uses(bench, *command, i))
            command++;
        if (!*command) {
            say("--parameter: no command contains {%s}", bench->parameters[i].name);
            return false;
        }
    }
    return true;
}

bool variants_make(struct bench *bench, char *const *commands)
{
    struct plan *plan = &bench->plan;
    if (!check_commands(bench, commands))
        return false;
    double total = 0;
    for (char *const *command = commands; *command; command++)
        total += count_variants(bench, *command);
    if (total > MOST_VARIANTS ||
        total * ((double)plan->trials + (double)plan->warmup_trials) > MOST_TRIALS) {
        say("that is too much: there can be at most %d combinations, and %d runs in all",
            MOST_VARIANTS, MOST_TRIALS);
        return false;
    }

    bench->variants = calloc((size_t)total + 1, sizeof *bench->variants);
    plan->subjects = calloc((size_t)total + 1, sizeof *plan->subjects);
    bool made = bench->variants && plan->subjects;
    for (char *const *command = commands; made && *command; command++)
        for (size_t number = 0; made && (double)number < count_variants(bench, *command);
             number++) {
            size_t index = plan->subject_count++;
            plan->subjects[index] = (struct subject){index, .cooldown_ns = bench->cooldown_ns};
            made = make_variant(bench, *command, number, &bench->variants[index]);
        }
    if (!made)
        say("out of memory");
    return made && (!bench->units || give_units(bench, commands));
}

void variants_free(struct bench *bench)
{
    trials_free(&bench->plan);
    for (size_t i = 0; i < bench->plan.subject_count; i++) {
        text_free(&bench->variants[i].command);
        text_free(&bench->variants[i].prepare);
        text_free(&bench->variants[i].shown);
        text_free(&bench->variants[i].job);
        text_free(&bench->variants[i].name);
    }
    for (size_t i = 0; i < bench->parameter_count; i++)
        free(bench->parameters[i].values);
    free(bench->variants);
    free(bench->plan.subjects);
}
