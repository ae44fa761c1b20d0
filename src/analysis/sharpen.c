#include "analysis/sharpen.h"

#include "base/duration.h"

/* A shorter time would pass the curve's own errors on to single windows. */
#define PAYBACK_CELLS 64

bool sharpener_init(struct sharpener *sharpener, const struct model *model,
                    const struct timeline *timeline, const struct history_copy *history)
{
    *sharpener = (struct sharpener){
        .curve = &history->curve, .cells = history->cells, .cell_count = history->cell_count};
    return course_plot(&sharpener->course, model, timeline);
}

void sharpener_free(struct sharpener *sharpener)
{
    course_free(&sharpener->course);
}

static double misfit_w(struct sharpener *sharpener, const struct cell *cell)
{
    return cell_is_dated(cell)
               ? cell->sample.power_w - course_sample_w(&sharpener->course, &cell->sample)
               : 0;
}

/* The first cell that ends after the time; or NULL. */
static const struct cell *visit(struct sharpener *sharpener, int64_t time_ns)
{
    const struct cell *last = sharpener->cell, *end = sharpener->cells + sharpener->cell_count;
    if (last && time_ns >= last->start_ns && time_ns < last->end_ns)
        return last;
    const struct cell *cell =
        sharpener->cells + cells_find(sharpener->cells, sharpener->cell_count, time_ns);
    if (cell == end || cell == last)
        return cell == end ? NULL : cell;

    bool follows = cell > sharpener->cells && cell[-1].end_ns == cell->start_ns;
    const struct cell *earlier = follows && cell->own_ns > cell->start_ns ? cell - 1 : cell;
    struct sight first = model_sight(sharpener->course.model, &earlier->sample);
    sharpener->cell = cell;
    sharpener->is_near = course_changes(
        &sharpener->course,
        (struct time_range){min_ns(cell->start_ns, sight_start_ns(sharpener->course.model, &first)),
                            max_ns(cell->end_ns, cell->sample.time_ns)});
    if (sharpener->is_near) {
        sharpener->misfit_w = misfit_w(sharpener, cell);
        sharpener->earlier_misfit_w = follows ? misfit_w(sharpener, cell - 1) : 0;
    }
    return cell;
}

static double payback_j(const struct model *model)
{
    return PAYBACK_CELLS * model->blur_s * model->mean_w;
}

static void sharpen(struct sharpener *sharpener, struct headway *headway, int64_t end_ns,
                    double misfit_w)
{
    struct course *course = &sharpener->course;
    int64_t start_ns = headway->time_ns;
    struct mark start = curve_at(sharpener->curve, start_ns),
                end = curve_at(sharpener->curve, end_ns);
    double length_s = seconds(end_ns - start_ns), plain_j = end.energy_j - start.energy_j;
    double energy_j = course_energy_j(course, end_ns) - course_energy_j(course, start_ns);
    if (!sharpener->is_near) {
        double variance_j2 = end.variance_j2 - start.variance_j2;
        /* The curve's variance comes from how the readings vary, and the model explains that. */
        headway->explained_j2 += fmax(0, variance_j2 - pow(plain_j - energy_j, 2));
        return;
    }
    energy_j += misfit_w * length_s;
    if (course_is_held(course, start_ns)) {
        headway->held_j += plain_j - energy_j;
        return;
    }
    energy_j = fmax(0, energy_j) * (1 - course->model->held_part);
    double repaid_j = energy_j * fmin(1, headway->shift_j / payback_j(course->model));
    energy_j -= repaid_j;
    headway->repaid_j += repaid_j;
    headway->shift_j += energy_j - plain_j;
    headway->sharpened_s += length_s;
    headway->sharpened_j += energy_j;
    headway->explained_j2 += end.variance_j2 - start.variance_j2;
    headway->misfit_w2s += misfit_w * misfit_w * length_s;
}

void sharpen_until(struct sharpener *sharpener, struct headway *headway, int64_t time_ns,
                   int64_t known_ns)
{
    struct course *course = &sharpener->course;
    while (headway->time_ns < time_ns) {
        int64_t now_ns = headway->time_ns, end_ns = time_ns;
        const struct cell *cell = visit(sharpener, now_ns);
        bool inside = cell && now_ns >= cell->start_ns, own = inside && now_ns >= cell->own_ns;
        if (cell)
            end_ns = min_ns(end_ns, own ? cell->end_ns : inside ? cell->own_ns : cell->start_ns);
        if (inside)
            sharpen(sharpener, headway, end_ns,
                    own && cell->sample.time_ns <= known_ns ? sharpener->misfit_w
                                                            : sharpener->earlier_misfit_w);
        headway->time_ns = end_ns;
        if (end_ns < time_ns)
            continue;
        headway->target_w = course_target_w(course, time_ns - INSTANT_NS);
        headway->is_read = inside;
        headway->at_edge =
            inside &&
            course_changes(course, (struct time_range){time_ns - INSTANT_NS, time_ns + INSTANT_NS});
    }
}

double sharpened_error_j(const struct model *model, int name, const struct headway *start,
                         const struct headway *end)
{
    double time_s = end->sharpened_s - start->sharpened_s;
    if (!model->names || !start->at_edge || !end->at_edge || time_s <= 0)
        return INFINITY;
    /* What a window shorter than a cell drew beyond the model is spread over all of the cell. */
    double misfit_w = fmax(model->misfit_w, sqrt((end->misfit_w2s - start->misfit_w2s) / time_s));
    double noise_j = Z95 * misfit_w * sqrt(model->blur_s * fmax(time_s, model->blur_s / 2));
    double level_j = end->repaid_j - start->repaid_j;
    /* What the fit gets wrong at the two ends of a whole turn of a loop cancels. */
    bool is_known = name < model->name_count;
    bool is_turn = !(is_known && (model->names[name].is_fitted || model->names[name].is_held)) &&
                   fabs(start->target_w - end->target_w) < 1e-3;
    double shared_j = is_known ? model->names[name].error_j : model->error_j;
    return hypot(hypot(noise_j, level_j), is_turn && isfinite(shared_j) ? 0 : shared_j);
}
