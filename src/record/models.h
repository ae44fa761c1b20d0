/* What the analysis knows of a device besides its readings, as the record stores it. */
#ifndef JOULES_RECORD_MODELS_H
#define JOULES_RECORD_MODELS_H

#include "sensor/sensor.h"

struct model_field {
    const char *key; /* NULL ends the list. */
    size_t offset;   /* In a struct channel. */
    enum { MODEL_TIME, MODEL_TICKS, MODEL_FIGURE, MODEL_FLAG } type;
};

extern const struct model_field model_fields[];

/* Leaves out what is zero. */
void add_model(struct text *row, const struct channel *channel);

#endif
