/* A span's figures, for each device and in total. */
#ifndef JOULES_METER_MEASURE_H
#define JOULES_METER_MEASURE_H

#include "meter/state.h"

/* What the attribution makes of a span on one device. */
struct sharpened {
    double shift_j;
    double error_j;      /* Infinite if it has no bound of its own. */
    double explained_j2; /* The part of the curve's variance that no longer applies. */
};

struct span {
    int64_t start_ns;
    int64_t end_ns;
    const struct mark *start_marks; /* Taken before the history was thinned; or NULL. */
    int64_t previous_ns;            /* The end of the last span like it; or 0. */
    bool whole_run;
    bool energy_only; /* Spares the search for the peak, which is slow over a long span. */
    int only;         /* The one device to measure, plus 1; or 0. */
    const struct sharpened *sharpened; /* For each device; or NULL. */
    bool is_clipped;                   /* More was asked for, but lies outside the run. */
};

/* Either result may be NULL. */
void measure(joules_meter *meter, const struct span *span, joules_result *total,
             joules_result *devices);
/* NAN if it was not measured. */
double measure_device_j(joules_meter *meter, size_t index, const struct span *span);
void measure_marks(joules_meter *meter, int64_t time_ns, struct mark *marks);
/* The plain curve's energy; 0 where nothing was measured. */
double measure_plain_j(joules_meter *meter, size_t device, struct time_range range);

/* The most that can have been spent between an edge's true time and `edge_ns`, when it was seen. */
double measure_late_j(joules_meter *meter, size_t device, int64_t edge_ns, double delay_s);
double measure_total_late_j(joules_meter *meter, int64_t edge_ns, double delay_s);

/* The latest time, up to now, about which nothing more will be learnt. */
int64_t meter_horizon_ns(joules_meter *meter);

/* Makes the sampler keep the curves fresh for a while. */
void meter_hurry(joules_meter *meter);

/* As joules_meter_source(), for a device that exists. */
const char *meter_source_name(const joules_meter *meter, size_t device);

#endif
