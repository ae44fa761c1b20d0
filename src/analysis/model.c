#include "analysis/model.h"

#include "base/duration.h"

#include <stdlib.h>

/* After this many time constants, under 1% of a change is left. */
#define SETTLING 5
#define LEAST_LAG_S 1e-5

/* A change of the target. */
struct knot {
    int64_t time_ns;
    double target_w;
    double power_w;
    double filtered_w; /* As a sensor's filter has it. */
    double energy_j;
    int held; /* How many such names are open. */
};

static double filter_s(const struct model *model)
{
    return model->filter_s * exp(model->traits[TRAIT_WIDTH]);
}

struct sight model_sight(const struct model *model, const struct sample *sample)
{
    const struct response *response = &sample->response;
    struct sight sight = {sample->time_ns - llround(model->traits[TRAIT_DELAY_S] * 1e9),
                          response->width_s};
    if (response->shape == RESPONSE_COUNTER)
        return sight;
    bool whole = model->guess == GUESS_WHOLE_PERIOD;
    sight.is_filter =
        !whole && (response->shape == RESPONSE_FILTER) != (model->guess == GUESS_OTHER_SHAPE);
    /* A filter has the same delay as a window of twice its time constant. */
    double window_s = whole ? response->period_s : 2 * response_delay_s(response);
    /* A sample whose time is uncertain is, on average, a wider one. */
    window_s = hypot(window_s * exp(model->traits[TRAIT_WIDTH]), sqrt(12) * response->timing_s);
    sight.width_s = sight.is_filter ? filter_s(model) : window_s;
    return sight;
}

int64_t sight_start_ns(const struct model *model, const struct sight *sight)
{
    double lag_s = fmax(model->traits[TRAIT_RISE_S], model->traits[TRAIT_FALL_S]);
    double reach_s = sight->is_filter ? SETTLING * hypot(sight->width_s, lag_s)
                                      : sight->width_s + SETTLING * lag_s;
    return sight->end_ns - llround(reach_s * 1e9);
}

static double decay(double time_s, double constant_s)
{
    return time_s > 30 * constant_s ? 0 : exp(-time_s / constant_s);
}

/* What a filter shows after that time of 1 W that began to fade, given what is left of each. */
static double filtered_fading(double time_s, double filter_s, double kept, double lag_s,
                              double left)
{
    if (fabs(lag_s - filter_s) < 1e-6 * filter_s)
        return kept * time_s / filter_s;
    return (left - kept) * lag_s / (lag_s - filter_s);
}

double sight_part(const struct sight *sight, int64_t change_ns)
{
    double age_s = seconds(max_ns(0, sight->end_ns - change_ns));
    return sight->is_filter ? 1 - decay(age_s, sight->width_s) : fmin(1, age_s / sight->width_s);
}

double sight_fading_part(const struct sight *sight, struct time_range range, double lag_s)
{
    double length_s = seconds(range.end_ns - range.start_ns);
    double age_s = seconds(sight->end_ns - range.end_ns);
    if (sight->is_filter)
        return filtered_fading(length_s, sight->width_s, decay(length_s, sight->width_s), lag_s,
                               decay(length_s, lag_s)) *
               decay(age_s, sight->width_s);
    double unseen_s = fmin(length_s, fmax(0, length_s + age_s - sight->width_s));
    return (decay(unseen_s, lag_s) - decay(length_s, lag_s)) * lag_s / sight->width_s;
}

static double lag_s(const struct course *course, const struct knot *knot)
{
    enum trait trait = knot->power_w < knot->target_w ? TRAIT_RISE_S : TRAIT_FALL_S;
    double lag_s = course->model->traits[trait];
    return lag_s > LEAST_LAG_S ? lag_s : LEAST_LAG_S;
}

static struct knot moved(const struct course *course, struct knot knot, int64_t time_ns)
{
    double time_s = seconds(time_ns - knot.time_ns), gap_w = knot.power_w - knot.target_w;
    double constant_s = lag_s(course, &knot), left = decay(time_s, constant_s);
    knot.time_ns = time_ns;
    knot.energy_j += knot.target_w * time_s + gap_w * constant_s * (1 - left);
    knot.power_w = knot.target_w + gap_w * left;
    double kept = decay(time_s, course->filter_s);
    knot.filtered_w = knot.target_w + (knot.filtered_w - knot.target_w) * kept +
                      gap_w * filtered_fading(time_s, course->filter_s, kept, constant_s, left);
    return knot;
}

bool course_plot(struct course *course, const struct model *model, const struct timeline *timeline)
{
    struct knot *knots = malloc((timeline->count + 1) * sizeof *knots);
    *course = (struct course){model, knots, .filter_s = filter_s(model)};
    if (!knots)
        return false;
    struct knot *knot = knots;
    *knot = (struct knot){0, model->base_w, model->base_w, model->base_w};
    for (size_t i = 0; i < timeline->count; i++) {
        const struct name_edge *edge = &timeline->edges[i];
        if (edge->is_join || edge->name >= model->name_count)
            continue;
        const struct model_name *name = &model->names[edge->name];
        if (!name->is_fitted && !name->is_held)
            continue;
        if (knot == knots)
            knot->time_ns = edge->time_ns - 1;
        if (edge->time_ns > knot->time_ns) {
            knot[1] = moved(course, *knot, edge->time_ns);
            knot++;
        }
        knot->target_w += edge->sign * name->added_w;
        knot->held += edge->sign * name->is_held;
    }
    course->count = (size_t)(knot - knots) + 1;
    return true;
}

void course_free(struct course *course)
{
    free(course->knots);
    course->knots = NULL;
}

/* The last knot at or before the time. The first stands for all the time before any change. */
static const struct knot *knot_at(struct course *course, int64_t time_ns)
{
    const struct knot *knots = course->knots;
    size_t low = course->latest, high = low + 1;
    for (size_t step = 1; low > 0 && knots[low].time_ns > time_ns; step *= 2) {
        high = low;
        low -= step < low ? step : low;
    }
    for (size_t step = 1; high < course->count && knots[high].time_ns <= time_ns; step *= 2) {
        low = high;
        high = high + step < course->count ? high + step : course->count;
    }
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (knots[middle].time_ns <= time_ns)
            low = middle;
        else
            high = middle;
    }
    return &knots[course->latest = low];
}

/* This is called far more often than the others, so it leaves out the filter. */
double course_energy_j(struct course *course, int64_t time_ns)
{
    const struct knot *knot = knot_at(course, time_ns);
    double time_s = seconds(time_ns - knot->time_ns), constant_s = lag_s(course, knot);
    return knot->energy_j + knot->target_w * time_s +
           (knot->power_w - knot->target_w) * constant_s * (1 - decay(fmax(0, time_s), constant_s));
}

double course_sample_w(struct course *course, const struct sample *sample)
{
    struct sight sight = model_sight(course->model, sample);
    if (sight.is_filter) {
        const struct knot *knot = knot_at(course, sight.end_ns);
        return moved(course, *knot, max_ns(sight.end_ns, knot->time_ns)).filtered_w;
    }
    int64_t width_ns = max_ns(1, llround(sight.width_s * 1e9));
    return (course_energy_j(course, sight.end_ns) -
            course_energy_j(course, sight.end_ns - width_ns)) /
           seconds(width_ns);
}

bool course_changes(struct course *course, struct time_range range)
{
    const struct knot *knot = knot_at(course, range.end_ns);
    return knot > course->knots && knot->time_ns >= range.start_ns;
}

double course_lag_s(struct course *course, int64_t time_ns)
{
    return lag_s(course, knot_at(course, time_ns));
}

double course_target_w(struct course *course, int64_t time_ns)
{
    return knot_at(course, time_ns)->target_w;
}

bool course_is_held(struct course *course, int64_t time_ns)
{
    return knot_at(course, time_ns)->held > 0;
}
