#include "record/request_fields.h"

#include "base/duration.h"
#include "base/json.h"
#include "meter/requests.h"
#include "record/fields.h"

static void add_floats(struct text *row, const char *key, const double *values, size_t count)
{
    json_begin_array(row, key);
    for (size_t i = 0; i < count; i++)
        json_float(row, NULL, values[i]);
    json_end_array(row);
}

static void add_terms(struct text *row, const struct share_terms *terms)
{
    json_begin_object(row, "terms");
    json_number(row, "measured_j", terms->measured_j, 6);
    json_number(row, "time_s", terms->time_s, 9);
    add_joules(row, "sensor_error_j", terms->sensor_error_j);
    json_begin_array(row, "excess");
    for (int kind = 0; kind < WORK_KINDS; kind++)
        json_number(row, NULL, terms->excess[kind], 6);
    json_end_array(row);
    json_number(row, "open_s", terms->open_s, 9);
    add_joules(row, "overlap_j", terms->overlap_j);
    add_joules(row, "at_stake_j", terms->at_stake_j);
    add_joules(row, "guessed_j", terms->guessed_j);
    json_end_object(row);
}

void add_request(struct text *row, const joules_request *request)
{
    static const char *const outcomes[] = {[JOULES_REQUEST_DONE] = "done",
                                           [JOULES_REQUEST_CANCELLED] = "cancelled",
                                           [JOULES_REQUEST_FAILED] = "failed"};
    const joules_share *share = &request->share;
    json_text(row, "id", request->id);
    json_text(row, "model", request->model);
    json_text(row, "outcome", outcomes[share->outcome]);
    json_number(row, "start_s", seconds(share->start_ns - request->meter->run.start_ns), 6);
    json_number(row, "first_token_s", share->first_token_s, 6);
    json_number(row, "duration_s", share->duration_s, 6);
    json_number(row, "prompt_tokens", share->prompt_tokens, 0);
    json_number(row, "cached_tokens", share->cached_tokens, 0);
    json_number(row, "output_tokens", share->output_tokens, 0);
    json_number(row, "concurrency", share->concurrency, 2);
    add_joules(row, "energy_j", share->energy_j);
    add_joules(row, "idle_energy_j", share->idle_energy_j);
    add_joules(row, "error_j", share->error_j);
    json_bool(row, "fitted", share->fitted);
    json_bool(row, "complete", share->complete);
    add_terms(row, &request->served.charges.terms);
}

void add_serving(struct text *row, joules_meter *meter)
{
    joules_serving serving;
    struct costs costs;
    requests_summarise(meter, &serving, &costs);
    json_int(row, "requests", (int64_t)serving.requests);
    json_int(row, "unfollowed_requests", (int64_t)serving.unfollowed_requests);
    json_number(row, "prompt_tokens", serving.prompt_tokens, 0);
    json_number(row, "output_tokens", serving.output_tokens, 0);
    add_joules(row, "energy_j", serving.energy_j);
    add_joules(row, "error_j", serving.error_j);
    add_joules(row, "prompt_energy_j", serving.prompt_energy_j);
    add_joules(row, "prompt_error_j", serving.prompt_error_j);
    add_joules(row, "idle_energy_j", serving.idle_energy_j);
    add_joules(row, "unexplained_energy_j", serving.unexplained_energy_j);
    json_bool(row, "fitted", serving.fitted);
    json_bool(row, "complete", serving.complete);
    json_float(row, "idle_w", costs.idle_w);
    json_float(row, "idle_error_w", costs.idle_error_w);
    json_float(row, "misfit", costs.misfit);
    add_floats(row, "costs_j", costs.cost_j, WORK_KINDS);
    json_begin_array(row, "covariance_j2");
    for (int kind = 0; kind < WORK_KINDS; kind++)
        add_floats(row, NULL, costs.covariance_j2[kind], WORK_KINDS);
    json_end_array(row);
}
