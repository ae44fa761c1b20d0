#include "analysis/model.h"

#include "base/duration.h"

#include <stdlib.h>

/* After this many time constants, under 1% of a change is left. */
#define SETTLING 5
#define LEAST_RISE_S 5e-5

/* A change of the target. */
struct knot {
    int64_t time_ns;
    double target_w;
    double rising_w;    /* How much of the changes so far the rise has yet to pass on. */
    double filtering_w; /* Likewise, for the sensor's filter alone. */
    double energy_j;
    int held; /* How many such names are open. */
};

static double filter_s(const struct model *model)
{
    return model->filter_s * exp(model->traits[TRAIT_WIDTH]);
}

/* The formula for two time constants divides by their difference. */
static double rise_s(const struct model *model)
{
    double rise_s = fmax(LEAST_RISE_S, model->traits[TRAIT_RISE_S]);
    return fabs(rise_s / filter_s(model) - 1) < 1e-4 ? rise_s * 1.001 : rise_s;
}

struct sight model_sight(const struct model *model, const struct sample *sample)
{
    const struct response *response = &sample->response;
    struct sight sight = {sample->time_ns - llround(model->traits[TRAIT_DELAY_S] * 1e9),
                          response->width_s, rise_s(model)};
    if (response->shape == RESPONSE_COUNTER)
        return sight;
    bool whole = model->guess == GUESS_WHOLE_PERIOD;
    sight.is_filter =
        !whole && (response->shape == RESPONSE_FILTER) != (model->guess == GUESS_OTHER_SHAPE);
    /* A filter has the same delay as a window of twice its time constant. */
    double window_s = whole ? response->period_s : 2 * response_delay_s(response);
    sight.width_s = sight.is_filter ? filter_s(model) : window_s * exp(model->traits[TRAIT_WIDTH]);
    return sight;
}

int64_t sight_start_ns(const struct sight *sight)
{
    double reach_s = sight->is_filter ? SETTLING * hypot(sight->width_s, sight->rise_s)
                                      : sight->width_s + SETTLING * sight->rise_s;
    return sight->end_ns - llround(reach_s * 1e9);
}

static double decay(double time_s, double constant_s)
{
    return time_s > 30 * constant_s ? 0 : exp(-time_s / constant_s);
}

/* The energy of a change of 1 W, so long after it. */
static double risen_s(double time_s, double rise_s)
{
    return time_s > 0 ? time_s - rise_s * (1 - decay(time_s, rise_s)) : 0;
}

static double left_by_both(const struct sight *sight, double by_filter, double by_rise)
{
    return (sight->width_s * by_filter - sight->rise_s * by_rise) /
           (sight->width_s - sight->rise_s);
}

double sight_part(const struct sight *sight, int64_t change_ns)
{
    double age_s = seconds(max_ns(0, sight->end_ns - change_ns));
    if (sight->is_filter)
        return 1 - left_by_both(sight, decay(age_s, sight->width_s), decay(age_s, sight->rise_s));
    return (risen_s(age_s, sight->rise_s) - risen_s(age_s - sight->width_s, sight->rise_s)) /
           sight->width_s;
}

static struct knot moved(const struct course *course, struct knot knot, int64_t time_ns)
{
    double time_s = seconds(time_ns - knot.time_ns), left = decay(time_s, course->rise_s);
    knot.time_ns = time_ns;
    knot.energy_j += knot.target_w * time_s - knot.rising_w * course->rise_s * (1 - left);
    knot.rising_w *= left;
    knot.filtering_w *= decay(time_s, course->filter_s);
    return knot;
}

bool course_plot(struct course *course, const struct model *model, const struct timeline *timeline)
{
    struct knot *knots = malloc((timeline->count + 1) * sizeof *knots);
    *course = (struct course){model, knots, 0, rise_s(model), filter_s(model)};
    if (!knots)
        return false;
    struct knot *knot = knots;
    *knot = (struct knot){.target_w = model->base_w};
    for (size_t i = 0; i < timeline->count; i++) {
        const struct edge *edge = &timeline->edges[i];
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
        double change_w = edge->sign * name->added_w;
        knot->target_w += change_w;
        knot->rising_w += change_w;
        knot->filtering_w += change_w;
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
static const struct knot *knot_at(const struct course *course, int64_t time_ns)
{
    size_t low = 0, high = course->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(course->knots[middle].time_ns <= time_ns ? &low : &high) = middle;
    }
    return &course->knots[low];
}

static struct knot state_at(const struct course *course, int64_t time_ns)
{
    struct knot knot = *knot_at(course, time_ns);
    if (time_ns >= knot.time_ns)
        return moved(course, knot, time_ns);
    knot.energy_j = knot.target_w * seconds(time_ns - knot.time_ns);
    return knot;
}

double course_energy_j(const struct course *course, int64_t time_ns)
{
    return state_at(course, time_ns).energy_j;
}

double course_sample_w(const struct course *course, const struct sample *sample)
{
    struct sight sight = model_sight(course->model, sample);
    struct knot end = state_at(course, sight.end_ns);
    if (sight.is_filter)
        return end.target_w - left_by_both(&sight, end.filtering_w, end.rising_w);
    int64_t width_ns = max_ns(1, llround(sight.width_s * 1e9));
    return (end.energy_j - course_energy_j(course, sight.end_ns - width_ns)) / seconds(width_ns);
}

bool course_changes(const struct course *course, struct stretch stretch)
{
    const struct knot *knot = knot_at(course, stretch.end_ns);
    return knot > course->knots && knot->time_ns >= stretch.start_ns;
}

double course_target_w(const struct course *course, int64_t time_ns)
{
    return knot_at(course, time_ns)->target_w;
}

bool course_is_held(const struct course *course, int64_t time_ns)
{
    return knot_at(course, time_ns)->held > 0;
}
