/*
 * Turns one device's readings into its curve, and says what to read next. It has no thread, clock
 * or I/O, so the same readings always give the same figures, live or from a record. Not
 * thread-safe.
 */
#ifndef JOULES_ANALYSIS_ANALYSIS_H
#define JOULES_ANALYSIS_ANALYSIS_H

#include "analysis/histogram.h"
#include "analysis/history_copy.h"
#include "analysis/status.h"

struct analysis;

/* NULL if out of memory. */
struct analysis *analysis_new(const struct analysis_setup *setup);
void analysis_free(struct analysis *analysis);

void analysis_take(struct analysis *analysis, const struct reading *reading);
void analysis_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);

const struct analysis_status *analysis_status(const struct analysis *analysis);
const struct curve *analysis_curve(const struct analysis *analysis);
/* Empty unless the device is a GPU. */
const struct histogram *analysis_histogram(const struct analysis *analysis);

/* It sees only a part of the time, and has no source that would reveal a load in step with it. */
bool analysis_is_part_time(const struct analysis *analysis);

/* Keeps every point and sample from that time on, even once it is older than the history. */
void analysis_pin(struct analysis *analysis, int64_t from_ns);

/* Leaves out the cells that touch `blind`. False if out of memory; free the copy either way. */
bool analysis_copy_history(const struct analysis *analysis, struct time_range range,
                           const struct cover *blind, struct history_copy *history);

#endif
