/* What must be known of a whole nvidia-smi log before its rows can become readings. */
#ifndef JOULES_RECORD_READ_SMI_SURVEY_H
#define JOULES_RECORD_READ_SMI_SURVEY_H

#include "record/read/smi_rows.h"

enum { SMI_MOST_GPUS = 64 };

struct smi_gpu {
    const char *key; /* Its cell in the column that tells GPUs apart. */
    const char *name;
    int index;
    double limit_w;        /* The highest; or 0. */
    enum smi_column power; /* The best that has a figure; SMI_COLUMNS if none has. */
    int64_t local_ns;      /* Of its latest row. */
};

struct smi_survey {
    struct smi_gpu gpus[SMI_MOST_GPUS];
    size_t gpu_count;
    enum smi_column key; /* SMI_COLUMNS if there is none, and rows belong to the GPUs in turn. */
    size_t round_rows;   /* How many GPUs then take turns. */
    bool may_be_several; /* Though the rows are taken to be one GPU's. */
    uint64_t row_count;
    int64_t poll_ns;                   /* The usual time between a GPU's rows. */
    const char *driver_version, *host; /* Or "". */
    uint64_t digest;                   /* Of the rows, so that a copy of the log is known as one. */
};

/* Fails, with the cause and the fix in `why`, if the log gives no energy or is ambiguous. */
bool smi_survey(struct smi_survey *survey, struct record_file *file, struct pool *pool,
                struct text *why);

/* Whose row this is, the log's `number`th from 0. `gpu_count` if it is no known GPU's. */
size_t smi_gpu_of(const struct smi_survey *survey, const struct smi_rows *rows, uint64_t number);

#endif
