/* The rows of a server: its requests, and the fit that prices them. */
#include "record/read/parser.h"

/* Unlike most figures, a share may be a little below zero. */
static double signed_figure(struct row_parser *parser, const struct json_node *node,
                            const char *key)
{
    if (node && fabs(node->number) <= 1e24)
        return node->number;
    if (node && node->type != NODE_NULL)
        member_fault(parser, key, isnan(node->number) ? "is not a number" : "is out of range");
    return NAN;
}

static double member_signed(struct row_parser *parser, const struct json_node *object,
                            const char *key)
{
    return signed_figure(parser, node_member(object, key), key);
}

static void read_for_each_kind(struct row_parser *parser, const struct json_node *array,
                               const char *key, double values[WORK_KINDS])
{
    const struct json_node *item = NULL;
    for (int kind = 0; kind < WORK_KINDS; kind++) {
        item = node_next(node_as(array, NODE_ARRAY), item);
        if (!item)
            member_fault(parser, key, "is too short");
        values[kind] = signed_figure(parser, item, key);
    }
}

static void read_terms(struct row_parser *parser, const struct json_node *object,
                       struct share_terms *terms)
{
    *terms = (struct share_terms){.measured_j = member_signed(parser, object, "measured_j"),
                                  .time_s = member_signed(parser, object, "time_s"),
                                  .sensor_error_j = member_signed(parser, object, "sensor_error_j"),
                                  .open_s = member_signed(parser, object, "open_s"),
                                  .overlap_j = member_signed(parser, object, "overlap_j"),
                                  .at_stake_j = member_signed(parser, object, "at_stake_j"),
                                  .guessed_j = member_signed(parser, object, "guessed_j")};
    read_for_each_kind(parser, node_member(object, "excess"), "excess", terms->excess);
}

bool parse_request(struct row_parser *parser, struct record_row *row)
{
    const struct json_node *root = parser->root, *terms = node_member(root, "terms");
    struct record_request *request = &parser->request;
    *request =
        (struct record_request){member_string(root, "id"),
                                member_string(root, "model"),
                                member_string(root, "outcome"),
                                {.energy_j = member_signed(parser, root, "energy_j"),
                                 .error_j = member_figure(parser, root, "error_j"),
                                 .idle_energy_j = member_figure(parser, root, "idle_energy_j"),
                                 .duration_s = member_needed(parser, "duration_s"),
                                 .first_token_s = member_figure(parser, root, "first_token_s"),
                                 .prompt_tokens = member_figure(parser, root, "prompt_tokens"),
                                 .cached_tokens = member_figure(parser, root, "cached_tokens"),
                                 .output_tokens = member_figure(parser, root, "output_tokens"),
                                 .concurrency = member_figure(parser, root, "concurrency"),
                                 .fitted = member_bool(root, "fitted", false),
                                 .complete = member_bool(root, "complete", true)},
                                .has_terms = terms != NULL};
    if (terms)
        read_terms(parser, terms, &request->terms);
    if (request->share.cached_tokens > request->share.prompt_tokens)
        member_fault(parser, "cached_tokens", "is above prompt_tokens");
    double start_s = member_needed(parser, "start_s");
    *row = (struct record_row){ROW_REQUEST, start_s, start_s + request->share.duration_s,
                               .request = request};
    return !parser->problem;
}

bool parse_serving(struct row_parser *parser, struct record_serving *serving)
{
    const struct json_node *root = parser->root, *line = NULL;
    struct record_serving read = {{.fitted = member_bool(root, "fitted", false),
                                   .idle_w = member_figure(parser, root, "idle_w"),
                                   .idle_error_w = member_needed(parser, "idle_error_w"),
                                   .misfit = member_figure(parser, root, "misfit")},
                                  member_needed(parser, "requests"),
                                  fmax(member_figure(parser, root, "unfollowed_requests"), 0)};
    for (int kind = 0; read.costs.fitted && kind < WORK_KINDS; kind++) {
        line = node_next(member_array(root, "covariance_j2"), line);
        read_for_each_kind(parser, line, "covariance_j2", read.costs.covariance_j2[kind]);
    }
    if (read.costs.fitted)
        read_for_each_kind(parser, node_member(root, "costs_j"), "costs_j", read.costs.cost_j);
    if (!parser->problem)
        *serving = read;
    return !parser->problem;
}
