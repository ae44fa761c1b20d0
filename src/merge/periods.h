/* Divides the time that is not training among its causes, so that each moment has one. */
#ifndef JOULES_MERGE_PERIODS_H
#define JOULES_MERGE_PERIODS_H

#include "merge/merge.h"

/* All the time of one cause, with the energy of every device in the total. */
struct run_period {
    double time_s, energy_j, error_j;
};

/* Sets the period of each kind before FINDING_IN_PERIODS. One that is absent or unknown is 0. */
void find_periods(const struct report *report, struct run_period *periods);

#endif
