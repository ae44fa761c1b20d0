/* Computes records' figures again from their readings. */
#ifndef JOULES_RECORD_READ_REANALYSIS_H
#define JOULES_RECORD_READ_REANALYSIS_H

#include "record/read/place.h"

/* Each takes about 150 bytes of memory. */
enum { REANALYSED_ROW_LIMIT = 20000000 };

/*
 * Writes every record anew into a temporary file, and makes the sources refer to that, to be
 * scanned again. A record without usable readings is copied, with a warning. Fails if none has
 * them.
 */
bool records_reanalyse(struct records *records, struct text *why);

#endif
