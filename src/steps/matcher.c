/*
 * A pass from the right finds, at each offset, the places from which a match can still end. A walk
 * from the left then never has to turn back. It takes the leftmost place, so repeats are greedy.
 */
#include "steps/matcher.h"

#include "base/ascii.h"

static inline struct places common(struct places a, const struct places *b)
{
    for (size_t i = 0; i < PLACE_WORDS; i++)
        a.words[i] &= b->words[i];
    return a;
}

static inline struct places without(struct places a, const struct places *b)
{
    for (size_t i = 0; i < PLACE_WORDS; i++)
        a.words[i] &= ~b->words[i];
    return a;
}

/* PLACE_CAPACITY if there is none. */
static inline size_t leftmost(struct places places)
{
    for (size_t i = 0; i < PLACE_WORDS; i++)
        if (places.words[i])
            return 64 * i + (size_t)__builtin_ctzll(places.words[i]);
    return PLACE_CAPACITY;
}

void matcher_prepare(struct matcher *matcher)
{
    for (size_t from = 0; from < END_PLACE; from++)
        for (size_t to = 0; to < PLACE_CAPACITY; to++)
            for (size_t byte = 0; byte < 256 && places_has(&matcher->after[from], to); byte++)
                if (byte >> to % 8 & 1)
                    places_add(&matcher->before[to / 8][byte], from);
}

static inline void join_before(const struct matcher *matcher, struct places *sum,
                               const struct places *places)
{
    for (size_t i = 0; i < PLACE_WORDS; i++)
        for (uint64_t word = places->words[i], row = 8 * i; word; word >>= 8, row++)
            places_join(sum, &matcher->before[row][word & 0xff]);
}

static enum side side_at(const char *text, size_t text_bytes, size_t at)
{
    if (at >= text_bytes)
        return SIDE_EDGE;
    return is_letter(text[at]) || is_digit(text[at]) || text[at] == '_' ? SIDE_WORD : SIDE_OTHER;
}

/* Returns the offset of the first match, or SIZE_MAX. */
static size_t mark_live(struct matcher *matcher, const char *text, size_t text_bytes)
{
    bool has_anchors = leftmost(matcher->anchors) < PLACE_CAPACITY;
    const struct places *before_end = &matcher->before[END_PLACE / 8][1 << END_PLACE % 8];
    struct places leading = {0};
    size_t start = SIZE_MAX;
    for (size_t at = text_bytes + 1; at-- > 0;) {
        struct places live =
            common(leading, &matcher->taking[at < text_bytes ? (uint8_t)text[at] : 0]);
        leading = *before_end;
        join_before(matcher, &leading, &live);
        while (has_anchors) {
            const struct places *holding =
                &matcher->holding[side_at(text, text_bytes, at - 1)][side_at(text, text_bytes, at)];
            struct places added = without(common(leading, holding), &live);
            if (leftmost(added) == PLACE_CAPACITY)
                break;
            places_join(&live, &added);
            join_before(matcher, &leading, &added);
        }
        places_add(&live, END_PLACE);
        matcher->live[at] = live;
        if (leftmost(common(live, &matcher->first)) < PLACE_CAPACITY)
            start = at;
    }
    return start;
}

bool matcher_find_number(struct matcher *matcher, const char *text, size_t text_bytes,
                         size_t *number_at)
{
    size_t digit_at = SIZE_MAX;
    const struct places *choices = &matcher->first;
    for (size_t at = mark_live(matcher, text, text_bytes); at <= text_bytes;) {
        size_t place = leftmost(common(matcher->live[at], choices));
        if (place >= END_PLACE)
            break;
        choices = &matcher->after[place];
        if (places_has(&matcher->anchors, place)) {
            /* It takes no byte, so a repeat could come back to it for ever. */
            matcher->live[at].words[place / 64] ^= UINT64_C(1) << place % 64;
            continue;
        }
        if (places_has(&matcher->renewing, place))
            digit_at = SIZE_MAX;
        if (digit_at == SIZE_MAX && places_has(&matcher->captured, place) && is_digit(text[at]))
            digit_at = at;
        at++;
    }
    if (digit_at == SIZE_MAX)
        return false;
    /* A greedy ".*" before the group leaves it only the number's last digit. */
    while (digit_at > 0 && is_digit(text[digit_at - 1]))
        digit_at--;
    *number_at = digit_at;
    return true;
}
