#ifndef JOULES_RECORD_ROW_STYLE_H
#define JOULES_RECORD_ROW_STYLE_H

#include "base/text.h"
#include "joules.h"

/* How a command changes the rows of its record. A zeroed style changes nothing. */
struct row_style {
    bool omits_samples;
    bool session_last; /* That field ends each row, instead of following `run_id`. */
    /* Unless NULL, these add fields to session_start and to each sample. */
    void (*add_to_start)(struct text *row, const joules_meter *meter);
    void (*add_to_sample)(struct text *row, int64_t wall_ns);
};

#endif
