/* The closing lines of a measurement. Each function only adds text. */
#ifndef JOULES_RENDER_SUMMARY_H
#define JOULES_RENDER_SUMMARY_H

#include "base/text.h"
#include "joules.h"

/* The notes, and a table of the devices with source and bound. */
void summary_add_details(struct text *out, joules_meter *meter);

/* If nothing was measured: why not, and which model the estimate comes from. */
void summary_add_why_unmeasured(struct text *out, joules_meter *meter);

/* The "joules_energy ..." line, with its newline. Work on other nodes makes it incomplete. */
void summary_add_line(struct text *out, joules_meter *meter, bool other_nodes);

/* Lines on GPUs that were throttled or shared; the summary line names them. */
void summary_add_interference(struct text *out, joules_meter *meter);

#endif
