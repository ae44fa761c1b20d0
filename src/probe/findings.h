/* What a capture shows about a sensor. A figure that it does not settle is NaN. */
#ifndef JOULES_PROBE_FINDINGS_H
#define JOULES_PROBE_FINDINGS_H

#include "probe/capture.h"

enum verdict { VERDICT_UNKNOWN, VERDICT_NO, VERDICT_YES };

struct probe_loss {
    double reads_per_s;
    double missing; /* The share of the integrated power that the counter lacks. */
    double error;   /* A bound on that. */
};

/* Whether the counter's increments follow another source. */
struct probe_match {
    enum verdict verdict;
    double misfit; /* The root mean square difference, as a share of the mean increment. */
    double ratio;  /* The counter's energy over the other source's. */
};

struct probe_findings {
    bool has_power, has_instant, has_buffer, has_counter;
    double power_period_ns;

    double buffer_spacing_ns;
    double buffer_idle_spacing_ns;                   /* Before a load that the probe started. */
    double buffer_offset_ns;                         /* How far its clock is ahead of the host's. */
    double buffer_missing, buffer_undrained_missing; /* Shares of the entries that were due. */
    enum verdict buffer_repeats;

    double counter_period_ns;
    bool counter_continuous;
    double counter_offset_ns; /* How long after the power's update the counter's comes. */

    struct probe_loss losses[PROBE_ROUTES][PROBE_RATES];
    enum verdict lossy[PROBE_ROUTES];
    double loss_per_read_ns[PROBE_ROUTES]; /* Of energy at the prevailing power. */

    double variation; /* Of the power from one update to the next, as a share of its mean. */
    struct probe_match sums_instant, sums_buffer;
};

struct probe_findings probe_analyse(const struct probe_capture *capture);

/* The buffer's offset to go by, which is 0 if none was found. */
int64_t probe_buffer_shift_ns(const struct probe_findings *findings);

#endif
