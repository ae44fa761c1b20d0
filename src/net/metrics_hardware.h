/* Energy and power under the names of OpenTelemetry's semantic conventions for hardware. */
#ifndef JOULES_NET_METRICS_HARDWARE_H
#define JOULES_NET_METRICS_HARDWARE_H

#include "net/figures.h"

/* The members of a dialect. */
void hardware_describe(struct text *resource, joules_meter *meter,
                       const struct metrics_settings *settings);
void hardware_write(struct otlp_message *message, const struct page_figures *figures);

#endif
