/* An IOReport whose channels and load are the files that applesim.py writes, read at each sample.
 */
#include "objects.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { RAILS = 4, LEVEL_LIMIT = 4096 };

/* The rails' powers from a time on. */
struct level {
    int64_t time_ns;
    double power_w[RAILS];
};

struct load {
    struct level levels[LEVEL_LIMIT];
    size_t count;
};

/* Apple silicon's clock ticks at 24 MHz. */
int mach_timebase_info(uint32_t ratio[2])
{
    ratio[0] = 125;
    ratio[1] = 3;
    return 0;
}

static FILE *open_table(const char *name)
{
    FILE *file = fdopen(sim_open(name, O_RDONLY), "r");
    if (!file)
        sim_abort("$APPLESIM is not a simulation's directory");
    return file;
}

static const char *next_text(char **line)
{
    const char *field = strsep(line, "\t\n");
    return field ? field : "";
}

static int64_t next_integer(char **line)
{
    return strtoll(next_text(line), NULL, 10);
}

static double next_real(char **line)
{
    return strtod(next_text(line), NULL);
}

static void read_load(struct load *load)
{
    FILE *file = open_table("load");
    /* A level that is dated before this sample may not be written yet. */
    flock(fileno(file), LOCK_SH);
    char text[256];
    for (load->count = 0; load->count < LEVEL_LIMIT && fgets(text, sizeof text, file);) {
        char *line = text;
        struct level *level = &load->levels[load->count++];
        level->time_ns = next_integer(&line);
        for (int rail = 0; rail < RAILS; rail++)
            level->power_w[rail] = next_real(&line);
    }
    fclose(file);
}

static double energy_j(const struct load *load, int64_t rail, int64_t time_ns)
{
    double sum_j = 0;
    for (size_t i = load->count; i-- > 0;)
        if (load->levels[i].time_ns < time_ns) {
            sum_j +=
                load->levels[i].power_w[rail] * (double)(time_ns - load->levels[i].time_ns) / 1e9;
            time_ns = load->levels[i].time_ns;
        }
    return sum_j;
}

/* Batches come after each of two gaps in turn. With no gaps, the value is always current. */
static int64_t published_ns(int64_t time_ns, int64_t first_ns, const int64_t gaps_ns[2])
{
    if (gaps_ns[0] == 0)
        return time_ns;
    int64_t into_ns = (time_ns - first_ns) % (gaps_ns[0] + gaps_ns[1]);
    return time_ns - (into_ns < gaps_ns[0] ? into_ns : into_ns - gaps_ns[0]);
}

static void add_channel(struct object *items, char *line, const struct load *load, int64_t now_ns)
{
    const char *name = next_text(&line), *unit = next_text(&line), *stamps = next_text(&line);
    int64_t number = next_integer(&line), rail = next_integer(&line);
    int64_t origin = next_integer(&line), frozen_ns = next_integer(&line);
    int64_t first_ns = next_integer(&line), gaps_ns[2];
    gaps_ns[0] = next_integer(&line);
    gaps_ns[1] = next_integer(&line);
    int64_t time_ns = published_ns(frozen_ns ? frozen_ns : now_ns, first_ns, gaps_ns);

    struct object *item = object_new(DICTIONARY, items, "");
    item->value = origin + (int64_t)(energy_j(load, rail, time_ns) * next_real(&line));
    if (*name)
        object_string(name, item, "name");
    if (*unit)
        object_string(unit, item, "unit");
    if (strcmp(stamps, "none") == 0)
        return;
    uint64_t element[8] = {0x100000ABC, (uint64_t)number, 0,
                           (uint64_t)(strcmp(stamps, "afresh") == 0 ? now_ns : time_ns) * 3 / 125};
    if (strcmp(stamps, "stuck") == 0)
        element[3] = 1000;
    if (strcmp(stamps, "junk") == 0)
        element[3] *= 0x9E3779B97F4A7C15;
    struct object *raw =
        object_new(strcmp(stamps, "array") == 0 ? ARRAY : DATA, item, "RawElements");
    raw->length = strcmp(stamps, "short") == 0 ? 24 : sizeof element;
    memcpy(raw->bytes, element, raw->length);
}

struct object *IOReportCopyChannelsInGroup(struct object *group, struct object *subgroup,
                                           uint64_t a, uint64_t b, uint64_t c)
{
    if (strcmp(object_check(group, STRING)->bytes, "Energy Model") != 0 || subgroup || a || b ||
        c || sim_fails(__func__))
        return NULL;
    return object_new(DICTIONARY, NULL, "");
}

/* Takes the view of `granted` under which releasing it is a fault. */
struct object *IOReportCreateSubscription(void *unused, struct object *wanted,
                                          struct object **granted, uint64_t id, void *options)
{
    object_check(wanted, MUTABLE_DICTIONARY);
    if (unused || id || options || sim_fails(__func__))
        return NULL;
    struct object *subscription = object_new(SUBSCRIPTION, NULL, "");
    *granted = object_new(MUTABLE_DICTIONARY, subscription, "");
    return subscription;
}

struct object *IOReportCreateSamples(struct object *subscription, struct object *wanted,
                                     void *options)
{
    object_check(subscription, SUBSCRIPTION);
    object_check(wanted, MUTABLE_DICTIONARY);
    int tally = sim_open("samples", O_WRONLY | O_CREAT | O_APPEND);
    dprintf(tally, ".");
    close(tally);
    if (options || sim_fails(__func__))
        return NULL;

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct load *load = malloc(sizeof *load);
    if (!load)
        abort();
    read_load(load);
    struct object *sample = object_new(DICTIONARY, NULL, "");
    struct object *items = object_new(ARRAY, sample, "IOReportChannels");
    FILE *file = open_table("channels");
    for (char line[512]; fgets(line, sizeof line, file);)
        add_channel(items, line, load, now.tv_sec * INT64_C(1000000000) + now.tv_nsec);
    fclose(file);
    free(load);
    if (sim_fails("promptness"))
        usleep(50000);
    return sample;
}

struct object *IOReportChannelGetChannelName(struct object *item)
{
    return object_member(item, "name");
}

struct object *IOReportChannelGetUnitLabel(struct object *item)
{
    return object_member(item, "unit");
}

int64_t IOReportSimpleGetIntegerValue(struct object *item, int32_t index)
{
    return index == 0 ? object_check(item, DICTIONARY)->value : INT64_MIN;
}
