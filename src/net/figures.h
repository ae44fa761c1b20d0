/* What a page of metrics is made from, and a set of names for it. */
#ifndef JOULES_NET_FIGURES_H
#define JOULES_NET_FIGURES_H

#include "joules.h"
#include "net/exposition.h"
#include "net/metrics_settings.h"
#include "net/request_metrics.h"
#include "steps/scanner.h"

enum { TRAINING_LIMIT = 64 };

/* What is unknown is NaN. */
struct device_figures {
    const joules_device *device;
    bool overlaps; /* It overlaps another device, whose energy counts instead. */
    const char *source;
    double energy_j;
    double power_w;
    bool up;
    joules_telemetry state;
    joules_result step;
    bool coarse; /* Its exact readings would be a side channel. */
};

struct step_progress {
    int64_t number, gap; /* Of the latest step. The gap is 0 before the first. */
    joules_result step;
    size_t training_count;
    struct step_metric training[TRAINING_LIMIT];
};

struct page_figures {
    joules_summary run;
    joules_mean steps;
    bool running;
    bool has_steps;
    struct step_progress progress;
    struct request_counts requests;
    size_t device_count;
    struct device_figures *devices;
};

struct dialect {
    const char *prefix;
    const char *const *own_labels; /* A user's label of such a name is renamed. Ends with NULL. */
    /* The value of a "backend" label for every series; may be NULL. */
    const char *(*backend)(const joules_meter *meter);
    void (*write)(struct exposition *page, const struct page_figures *figures);

    /* For OTLP, which is sent the page too. The last two may be NULL. */
    const char *scope;
    void (*describe)(struct text *resource, joules_meter *meter,
                     const struct metrics_settings *settings);
    void (*write_more)(struct otlp_message *message, const struct page_figures *figures);
    const char *const *unpushed; /* As in struct exposition. */
};

/* Adds PROGRAM.run_id for a job, and PROGRAM.label.KEY for each label. */
void describe_run(struct text *resource, const char *program, joules_meter *meter,
                  const struct metrics_settings *settings);

#endif
