/* A capture and its findings, written out. Each function only adds text. */
#ifndef JOULES_PROBE_REPORT_H
#define JOULES_PROBE_REPORT_H

#include "base/text.h"
#include "probe/capture.h"

/* A paragraph for people. */
void probe_add_text(struct text *out, const struct probe_capture *capture);

/* One JSON object. */
void probe_add_json(struct text *out, const struct probe_capture *capture);

/* The GPUs' readings as CSV. A polled value is listed when it changes, and holds until the next. */
void probe_add_fixture(struct text *out, struct probe_capture *const *captures, size_t count);

#endif
