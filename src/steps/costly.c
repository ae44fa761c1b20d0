#include "steps/costly.h"

#include "render/message.h"

#include <inttypes.h>
#include <math.h>

#define COSTLY_RATIO 1.5

enum {
    BIN_COUNT = COSTLY_BINS_PER_OCTAVE * COSTLY_OCTAVES,
    LOWEST_OCTAVE = -16,
    MIN_INTERVALS = 5, /* Fewer have no median worth the name. */
};

/* A short step's reading is mostly noise, so steps are ranked by what they surely cost. */
static double least_j(const struct costly_step *step)
{
    return step->energy_j - step->error_j;
}

void costly_add(struct costly *costly, struct costly_step step)
{
    double bin = (log2(step.energy_j) - LOWEST_OCTAVE) * COSTLY_BINS_PER_OCTAVE;
    costly->histogram[(size_t)fmin(fmax(bin, 0), BIN_COUNT - 1)]++;
    costly->count++;

    for (size_t i = 0; i < COSTLY_NAMED; i++)
        if (least_j(&step) > least_j(&costly->top[i])) {
            struct costly_step displaced = costly->top[i];
            costly->top[i] = step;
            step = displaced;
        }
}

static double median_j(const struct costly *costly)
{
    size_t bin = 0;
    for (uint64_t below = costly->histogram[0]; 2 * below < costly->count && bin + 1 < BIN_COUNT;)
        below += costly->histogram[++bin];
    return exp2(((double)bin + 0.5) / COSTLY_BINS_PER_OCTAVE + LOWEST_OCTAVE);
}

void costly_report(const struct costly *costly, struct text *out)
{
    if (costly->count < MIN_INTERVALS)
        return;
    double typical_j = median_j(costly);
    struct text list = {0};
    for (size_t i = 0; i < COSTLY_NAMED; i++) {
        const struct costly_step *step = &costly->top[i];
        if (least_j(step) > COSTLY_RATIO * typical_j)
            text_printf(&list, "%s%" PRId64 " (%.1fJ%s, %.1fx)", i > 0 ? ", " : "", step->number,
                        step->energy_j, step->gap > 1 ? "/step" : "", step->energy_j / typical_j);
    }
    if (list.length > 0)
        message_add(out, "costliest steps, against a median of about %.*fJ: %s",
                    typical_j < 10 ? 2 : 0, typical_j, list.bytes);
    text_free(&list);
}
