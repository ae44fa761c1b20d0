/* A report's carbon and cost. Each record's share is priced at the rates that it holds. */
#ifndef JOULES_MERGE_RATED_H
#define JOULES_MERGE_RATED_H

#include "carbon/footprint.h"
#include "merge/report.h"

/*
 * Rates that are `given` replace the records'. The footprint's texts last as long as the report.
 * Fails, with the cause in `why`, if a table of intensities does not cover the records.
 */
bool report_footprint(struct report *report, const struct rates *given, joules_footprint *footprint,
                      struct text *why);

#endif
