/* A meter's figures as users see them: the summary, the phases and their means. */
#ifndef JOULES_METER_RESULTS_H
#define JOULES_METER_RESULTS_H

#include "meter/state.h"

/* These are the public calls of the same names, for a meter that is not a forked copy. */
int meter_phases(joules_meter *meter, joules_phase *phases, size_t capacity, size_t *count);
void meter_mean(joules_meter *meter, const char *name, joules_mean *mean);
const char *cause_text(const char *cause);

/* Its total includes a device whose figures are a model. */
bool meter_is_modelled(const joules_meter *meter);

/*
 * Fills in all but `run_id` and `output_path`. It allocates nothing, so every job gets a summary.
 */
void meter_summarise(joules_meter *meter, joules_summary *summary, joules_result *devices);

#endif
