#include "record/models.h"

#include "base/json.h"

#include <stddef.h>

#define FIELD(name, type)                                                                          \
    {                                                                                              \
#name, offsetof(struct channel, name), type                                                \
    }

const struct model_field model_fields[] = {
    FIELD(period_ns, MODEL_TIME),        FIELD(slow_period_ns, MODEL_TIME),
    FIELD(window_ns, MODEL_TIME),        FIELD(filter_ns, MODEL_TIME),
    FIELD(sample_ns, MODEL_TIME),        FIELD(batch_ns, MODEL_TIME),
    FIELD(counter_range, MODEL_TICKS),   FIELD(counter_unit_j, MODEL_FIGURE),
    FIELD(counter_lap_j, MODEL_FIGURE),  FIELD(power_limit_w, MODEL_FIGURE),
    FIELD(max_power_w, MODEL_FIGURE),    FIELD(counter_lossy, MODEL_FLAG),
    FIELD(counter_on_trial, MODEL_FLAG), FIELD(can_rest, MODEL_FLAG),
    FIELD(on_module, MODEL_FLAG),        {0},
};

void add_model(struct text *row, const struct channel *channel)
{
    json_begin_object(row, NULL);
    for (const struct model_field *field = model_fields; field->key; field++) {
        const void *value = (const char *)channel + field->offset;
        if (field->type == MODEL_FLAG && *(const bool *)value)
            json_bool(row, field->key, true);
        else if (field->type == MODEL_FIGURE && *(const double *)value != 0)
            json_float(row, field->key, *(const double *)value);
        else if (field->type <= MODEL_TICKS && *(const int64_t *)value != 0)
            json_int(row, field->key, *(const int64_t *)value);
    }
    json_end_object(row);
}
