/* A chart is a figure that holds its data as JSON, which page.js draws. */
#include "base/json.h"
#include "render/page/parts.h"

void chart_begin(struct text *json, const char *axis, const char *unit)
{
    json_begin_object(json, NULL);
    json_text(json, "axis", axis);
    json_text(json, "unit", unit);
}

void chart_values(struct text *json, const char *key, const double *values, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) {
        double decimals = isnormal(values[i]) ? 3 - floor(log10(fabs(values[i]))) : 0;
        json_number(json, NULL, values[i], (int)fmax(0, fmin(decimals, 12)));
    }
    json_end_array(json);
}

void chart_end(struct text *out, struct text *json, const char *title, const char *caption)
{
    json_end_object(json);
    markup(out, "<figure class=\"chart\"><h3>%s</h3><script type=\"application/json\">", title);
    markup_json(out, json);
    markup(out, "</script><figcaption>%m</figcaption></figure>\n", caption);
    text_clear(json);
}
