/*
 * Periods and windows are from Yang, Adamek and Armour, "Part-time Power Measurements" (SC24).
 * The filter is fitted to their recording of an A100, which it describes better than a window.
 * Boards that they did not cover take the figures of their nearest relative.
 */
#include "sensor/nvml_models.h"

#include "base/duration.h"
#include "sensor/nvml_api.h"

#include <ctype.h>
#include <string.h>

enum family { UNKNOWN, UP_TO_VOLTA, TURING, RTX_8000, GA100, PART_TIME, FULL_TIME };

static const struct {
    int period_ms, window_ms, filter_ms;
    bool usage_is_instant;
} families[] = {
    [UNKNOWN] = {100, 25, 13, false},   [UP_TO_VOLTA] = {20, 10, 0, true},
    [TURING] = {100, 100, 0, true},     [RTX_8000] = {100, 21, 0, true},
    [GA100] = {100, 25, 13, true},      [PART_TIME] = {100, 25, 13, false},
    [FULL_TIME] = {100, 100, 0, false},
};

/* Recent drivers refresh instant power this seldom on boards that are not for datacenters. */
#define DESKTOP_PERIOD_NS (500 * NS_PER_MS)

/* Instant power overshoots the limit by a fifth on H100, and by more on gaming boards. */
#define MAX_POWER_PER_LIMIT 2.5
/* For a board that states no limit: the highest of its sort. */
#define HIGHEST_DESKTOP_LIMIT_W 600.0
#define HIGHEST_LIMIT_W 1400.0

/* Words are separated by commas, and '#' is any digit. The first row that matches wins. */
static const struct {
    const char *words;
    enum family family;
} names[] = {
    {"RTX 8000", RTX_8000},
    {"A100,A100X,A800,A30,A30X,PG506,PG509", GA100},
    {"H100,H200,H800,H20,GH200,B100,B200,B300,GB200,GB300", PART_TIME},
    {"V100,V100S,GV100,GP100,P100,P40,P4,P###,P####,K80,K40m,K40c,M40,M60,GTX 9##,GTX 10##,"
     "TITAN V,TITAN X,TITAN Xp",
     UP_TO_VOLTA},
    {"T4,T4G,T###,T####,GTX 16##,RTX 20#0,TITAN RTX,Quadro RTX", TURING},
    {"A2,A10,A10G,A16,A40,L4,L20,L40,L40S", FULL_TIME},
};

static const char desktop_words[] = "GeForce,RTX,GTX,Quadro,TITAN,T###,T####";
static const char module_words[] = "GH200,GB200,GB300";

static bool word_at(const char *name, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (word[i] == '#' ? !isdigit((unsigned char)name[i]) : word[i] != name[i])
            return false;
    return !isalnum((unsigned char)name[length]);
}

/* Whole words only: an "RTX A1000" is no "A100". */
static bool has_word(const char *name, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, ",");
        for (const char *at = name; *at; at++)
            if ((at == name || !isalnum((unsigned char)at[-1])) && word_at(at, words, length))
                return true;
        words += length + (words[length] == ',');
    }
    return false;
}

static enum family family_of(const char *name, unsigned architecture)
{
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        /* NVIDIA reuses numbers: the "RTX 2000 Ada Generation" is no Turing. */
        if (names[i].family == TURING && has_word(name, "Ada,Blackwell"))
            continue;
        if (has_word(name, names[i].words))
            return names[i].family;
    }
    if (architecture > 0 && architecture <= NV_DEVICE_ARCH_VOLTA)
        return UP_TO_VOLTA;
    if (architecture == NV_DEVICE_ARCH_TURING)
        return TURING;
    if (architecture == NV_DEVICE_ARCH_AMPERE || architecture == NV_DEVICE_ARCH_ADA ||
        has_word(name, "GeForce,RTX"))
        return FULL_TIME;
    return UNKNOWN;
}

struct nv_model nv_model_of(const char *name, unsigned architecture)
{
    enum family family = family_of(name, architecture);
    bool desktop = has_word(name, desktop_words);
    return (struct nv_model){
        .period_ns = families[family].period_ms * NS_PER_MS,
        .window_ns = families[family].window_ms * NS_PER_MS,
        .filter_ns = families[family].filter_ms * NS_PER_MS,
        .slow_period_ns = desktop && family != UP_TO_VOLTA ? DESKTOP_PERIOD_NS : 0,
        /* A GeForce that is neither listed nor an RTX may be of any age. */
        .is_known = family != UNKNOWN &&
                    (family != FULL_TIME || architecture > 0 || !desktop || has_word(name, "RTX")),
        .usage_is_instant = families[family].usage_is_instant,
        .counter_lossy = desktop,
        .on_module = has_word(name, module_words),
    };
}

double nv_most_power_w(const struct nv_model *model, double limit_w)
{
    /* The boards whose counter loses energy are the desktop ones. */
    double usual_w = model->counter_lossy ? HIGHEST_DESKTOP_LIMIT_W : HIGHEST_LIMIT_W;
    return MAX_POWER_PER_LIMIT * (limit_w > 0 ? limit_w : usual_w);
}
