#include "merge/batches.h"

static void add(struct batches *batches, double value)
{
    if (!isfinite(value))
        return;
    batches->pending += value;
    if (++batches->pending_rows < batches->rows)
        return;
    batches->rows = batches->pending_rows;
    batches->means[batches->count++] = batches->pending / (double)batches->rows;
    batches->pending = 0;
    batches->pending_rows = 0;
    if (batches->count < MOST_BATCHES)
        return;
    batches->count /= 2;
    batches->rows *= 2;
    for (size_t i = 0; i < batches->count; i++)
        batches->means[i] = (batches->means[2 * i] + batches->means[2 * i + 1]) / 2;
}

void batches_add_row(struct row_batches *batches, const joules_result *total, double count)
{
    add(&batches->duration, total->duration_s / count);
    if (!total->complete)
        return;
    add(&batches->energy, total->energy_j / count);
    add(&batches->power, total->energy_j / total->duration_s);
}

struct batch_moments batches_scatter(const struct row_batches *batches)
{
    return (struct batch_moments){moments_of(batches->energy.means, batches->energy.count),
                                  moments_of(batches->duration.means, batches->duration.count),
                                  moments_of(batches->power.means, batches->power.count)};
}
