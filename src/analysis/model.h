/*
 * What a device's power would be if it depended only on which names are open, and what its sensor
 * would then read.
 *
 *     names open --> target --rise, fall--> power --width, delay--> sample
 *
 * Each name adds a power of its own to a base, so nesting and overlap need no special case. The
 * rise and the fall are the device's, and move real energy. The width and the delay are the
 * sensor's, and only seem to.
 */
#ifndef JOULES_ANALYSIS_MODEL_H
#define JOULES_ANALYSIS_MODEL_H

#include "analysis/history_copy.h"
#include "analysis/timeline.h"

enum trait {
    TRAIT_DELAY_S, /* How long before its time a sample stops seeing power. */
    TRAIT_WIDTH,   /* The logarithm of the response's width over the expected one. */
    TRAIT_RISE_S,  /* The time constant with which power follows its target upwards, */
    TRAIT_FALL_S,  /* and downwards. */
    TRAIT_COUNT
};

/* No driver call says what kind of response a sensor has. */
enum guess {
    GUESS_EXPECTED,
    GUESS_OTHER_SHAPE, /* A window where a filter is expected, or the reverse. */
    GUESS_WHOLE_PERIOD,
    GUESS_COUNT
};

struct model_name {
    double added_w;
    double error_j; /* The part of a window's bound that all the name's windows share. */
    bool is_fitted;
    bool is_held; /* Its time keeps the plain curve's energy. */
};

struct model {
    enum guess guess;
    double traits[TRAIT_COUNT];
    double filter_s; /* The expected width of a sample, were it a filter's. */
    double base_w;
    struct model_name *names; /* NULL if there is no model. */
    int name_count;
    double mean_w, misfit_w, blur_s; /* Of the samples that it was fitted to. */
    double held_part; /* What holding them takes from the energy of the other names. */
    double error_j;   /* For a name that it does not know. */
};

/* What one sample saw. */
struct sight {
    int64_t end_ns;
    double width_s;
    bool is_filter;
};

struct sight model_sight(const struct model *model, const struct sample *sample);

/* The time before which a change has come through whole. */
int64_t sight_start_ns(const struct model *model, const struct sight *sight);

/* The part of a sudden change of power at that time which shows in the sample. */
double sight_part(const struct sight *sight, int64_t change_ns);

/*
 * The same for 1 W that comes at `start_ns`, fades with that time constant, and ends at `end_ns`.
 */
double sight_fading_part(const struct sight *sight, struct time_range range, double lag_s);

/* A model's power along a timeline. The model must outlive it. */
struct course {
    const struct model *model;
    struct knot *knots;
    size_t count;
    size_t latest; /* The knot last used. The next is nearly always close to it. */
    double filter_s;
};

/* False if out of memory. */
bool course_plot(struct course *course, const struct model *model, const struct timeline *timeline);
void course_free(struct course *course);

/* Cumulative, from an arbitrary start. */
double course_energy_j(struct course *course, int64_t time_ns);
double course_sample_w(struct course *course, const struct sample *sample);

/* A fitted name opens or closes in that time. */
bool course_changes(struct course *course, struct time_range range);
/* The time constant with which power follows its target just after that time. */
double course_lag_s(struct course *course, int64_t time_ns);
double course_target_w(struct course *course, int64_t time_ns);
bool course_is_held(struct course *course, int64_t time_ns);

#endif
