#include "compat/matcha_markers.h"

#include "base/ascii.h"
#include "base/duration.h"

#include <string.h>
#include <strings.h>

/*
 * A repeated number is another rank's line for the same step if it comes within this time, or
 * within a quarter of the step's and with the same words.
 */
#define ECHO_NS (50 * NS_PER_MS)
enum { ECHO_PARTS = 4 };

/* Larger numbers are stamps or identifiers. */
#define NUMBER_LIMIT INT64_C(1000000000000000)

/*
 * In order of precedence. '#' is the step's number and '9' any other, ' ' is one or more blanks and
 * '~' any number of them, and '^' is the line's start.
 */
static const char *const forms[] = {
    "step #",           "step:~#",        "iter #",      "iteration #", "[#/9]",
    "^~#/9 train_loss", "^~#/9 val_loss", "^tttg:~c#/9", NULL,
};

static bool match(const char *form, const char *at, const char *end, int64_t *number)
{
    for (; *form; form++) {
        const char *start = at;
        if (*form == '#' || *form == '9') {
            int64_t value = 0;
            for (; at < end && is_digit(*at) && value < NUMBER_LIMIT; at++)
                value = value * 10 + (*at - '0');
            if (value >= NUMBER_LIMIT)
                return false;
            if (*form == '#')
                *number = value;
        } else if (*form == ' ' || *form == '~') {
            while (at < end && is_blank(*at))
                at++;
        } else if (at < end && (is_letter(*at) ? to_lower(*at) : *at) == *form) {
            at++;
        }
        if (at == start && *form != '~')
            return false;
    }
    return true;
}

/* "global_step" and "globalStep" hold the word, and "writer" does not hold "iter". */
static bool starts_word(const char *text, const char *at)
{
    return at == text || !is_letter(at[0]) || !is_letter(at[-1]) ||
           (is_upper(at[0]) && !is_upper(at[-1]));
}

static bool find_form(const char *form, const char *text, const char *end, int64_t *number)
{
    if (*form == '^')
        return match(form + 1, text, end, number);
    for (const char *at = text; at < end; at++)
        if (to_lower(*at) == to_lower(*form) && starts_word(text, at) &&
            match(form, at, end, number))
            return true;
    return false;
}

static bool find_number(const char *text, const char *end, int64_t *number)
{
    const char *const *form = forms;
    while (*form && !find_form(*form, text, end, number))
        form++;
    for (const char *at = text; *form && end - at >= 6; at++)
        if (to_lower(*at) == 'w' && strncasecmp(at, "warmup", 6) == 0)
            return false;
    return *form != NULL;
}

static uint64_t hash_letters(const char *at, const char *end)
{
    uint64_t hash = 0;
    for (; at < end; at++)
        if (is_letter(*at))
            hash = hash * 31 + (uint64_t)*at;
    return hash;
}

bool matcha_find_marker(void *context, struct step_event *event)
{
    struct markers *last = context;
    const char *end = event->text + event->text_bytes;
    if (!find_number(event->text, end, &event->number))
        return false;
    uint64_t words_hash = hash_letters(event->text, end);
    int64_t since_ns = last->any ? event->time_ns - last->time_ns : 0;
    bool repeats = last->any && event->number == last->number;
    if (repeats && (event->is_bar || since_ns < ECHO_NS ||
                    (words_hash == last->words_hash && since_ns < last->interval_ns / ECHO_PARTS)))
        return false;
    event->gap = !last->any ? 0 : event->number > last->number ? event->number - last->number : 1;
    *last = (struct markers){true, event->number, event->time_ns, since_ns, words_hash};
    return true;
}
