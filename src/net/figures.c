#include "net/figures.h"

void describe_run(struct text *resource, const char *program, joules_meter *meter,
                  const struct metrics_settings *settings)
{
    struct text key = {0};
    joules_summary run;
    text_printf(&key, "%s.run_id", program);
    if (settings->of_job && joules_meter_summary(meter, &run, NULL) == 0)
        otlp_describe(resource, text_string(&key), run.run_id);
    for (size_t i = 0; i < settings->label_count; i++) {
        text_clear(&key);
        text_printf(&key, "%s.label.%s", program, settings->labels[2 * i]);
        otlp_describe(resource, text_string(&key), settings->labels[2 * i + 1]);
    }
    text_free(&key);
}
