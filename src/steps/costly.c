#include "steps/costly.h"

#include "render/message.h"

#include <inttypes.h>
#include <math.h>

#define COSTLY_RATIO 1.5

enum {
    SAMPLED_STEPS = 8192, /* Enough for a median, and little memory beside a long job. */
    MIN_INTERVALS = 5,    /* The median of fewer says too little. */
};

/* A short step's reading is mostly noise, so steps are ranked by their energy less its bound. */
static double least_j(const struct costly_step *step)
{
    return step->energy_j - step->error_j;
}

void costly_add(struct costly *costly, struct costly_step step)
{
    costly->energies_j.most = SAMPLED_STEPS;
    quantiles_add(&costly->energies_j, step.energy_j);

    for (size_t i = 0; i < COSTLY_NAMED; i++)
        if (least_j(&step) > least_j(&costly->top[i])) {
            struct costly_step displaced = costly->top[i];
            costly->top[i] = step;
            step = displaced;
        }
}

void costly_report(struct costly *costly, struct text *out)
{
    if (costly->energies_j.seen < MIN_INTERVALS)
        return;
    double typical_j = quantiles_at(&costly->energies_j, 0.5);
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

void costly_free(struct costly *costly)
{
    quantiles_free(&costly->energies_j);
}
