/* Turns logs of nvidia-smi into records, by replaying their rows as a meter's readings. */
#ifndef JOULES_RECORD_READ_SMI_RECORD_H
#define JOULES_RECORD_READ_SMI_RECORD_H

#include "record/read/records.h"

/*
 * Makes each found file that is a log refer to its record, in a temporary file. It takes either the
 * files that the user named, and fails if one is an unusable log, or the others, and only warns.
 */
bool records_from_logs(struct records *records, bool named, struct text *why);

#endif
