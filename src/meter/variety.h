/* How much a channel's recent readings differ from one another, which sizes the error bounds. */
#ifndef JOULES_METER_VARIETY_H
#define JOULES_METER_VARIETY_H

#include <stdint.h>

enum { VARIETY_READINGS = 32 };

struct variety {
    float powers_w[VARIETY_READINGS];
    uint64_t count;
    double rough_w2; /* The mean square of the change from one reading to the next. */
    /*
     * Like a standard deviation, but blind to a single change of level. Readings up to four apart
     * are compared, since a load nearly in step with the sensor shows only as a slow beat.
     */
    double spread_w;
};

/* `gain` scales the changes, for a moving average that shows only a part of each at a time. */
void variety_add(struct variety *variety, double power_w, double period_s, double gain);

/* The readings have stood still for this long. */
void variety_rest(struct variety *variety, double length_s);

#endif
