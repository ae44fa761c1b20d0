/* Which nodes and devices the records have between them, and which are in the total. */
#include "merge/merge.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Shorter names first, so that node9 comes before node10. */
static int by_host(const struct record *a, const struct record *b)
{
    int sign = order((double)strlen(a->hostname), (double)strlen(b->hostname));
    sign = sign ? sign : strcmp(a->hostname, b->hostname);
    return sign ? sign : order(a->rank, b->rank);
}

void merge_nodes(struct report *report)
{
    struct pool *pool = report->pool;
    size_t count = report->record_count;
    struct report_input **sorted = sort_inputs(report, by_host);
    int *ranks = pool_array(pool, count, sizeof *ranks);
    for (size_t i = 0; i < count;) {
        const char *hostname = sorted[i]->record->hostname;
        size_t rank_count = 0;
        for (; i < count && strcmp(sorted[i]->record->hostname, hostname) == 0; i++) {
            sorted[i]->node = report->node_count;
            if (sorted[i]->record->rank >= 0)
                ranks[rank_count++] = sorted[i]->record->rank;
        }
        *POOL_ADD(pool, report->nodes, report->node_count) = (struct report_node){
            hostname, number_ranges(pool, ranks, rank_count), 0, result_unknown(), NAN, NAN, NAN};
    }
}

static const char *choose_scope(struct report *report, const char *asked)
{
    const char *first = "", *other = NULL;
    unsigned common = ~0U, any = 0, present = 0;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        for (size_t j = 0; j < record->device_count; j++)
            present |=
                device_is_countable(&record->devices[j]) ? scope_parse(record->devices[j].kind) : 0;
        if (!*record->scope)
            continue;
        first = *first ? first : record->scope;
        other = strcmp(first, record->scope) != 0 ? record->scope : other;
        common &= scope_parse(record->scope);
        any |= scope_parse(record->scope);
    }
    if (!asked && !other)
        return first;

    bool all = asked && strcasecmp(asked, "all") == 0;
    unsigned kinds = scope_without_overlap(all      ? present
                                           : asked  ? scope_parse(asked)
                                           : common ? common
                                                    : scope_default(any));
    const char *scope = scope_string(report->pool, kinds & present);
    if (!asked)
        report_warn(report,
                    "the records' totals cover different kinds (%s; %s), so this one covers %s; "
                    "--scope chooses",
                    first, other, scope);
    else if (kinds & ~present)
        report_warn(report, "the scope includes %s, which no record measured",
                    scope_string(report->pool, kinds & ~present));
    return scope;
}

/* A UUID is the same device from any host or container. Any other id holds on its host only. */
static bool is_uuid(const char *id)
{
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    size_t length = strlen(id), form_length = strlen(form);
    bool fits = length >= form_length;
    for (size_t i = 0; fits && i < form_length; i++) {
        unsigned char own = (unsigned char)id[length - form_length + i];
        fits = form[i] == 'x' ? isxdigit(own) : own == '-';
    }
    return fits || strncmp(id, "GPU-", 4) == 0;
}

/* A device as one record lists it. */
struct device_listing {
    struct report_input *input;
    size_t position;
    const char *id;
    double node;                        /* -1 for a UUID. */
    const struct device_listing *first; /* Of the same device. */
};

static int by_listing(const struct device_listing *a, const struct device_listing *b)
{
    int sign = order((double)a->input->node, (double)b->input->node);
    sign = sign ? sign : order(a->input->record->rank, b->input->record->rank);
    sign = sign ? sign : (a->input > b->input) - (a->input < b->input);
    return sign ? sign : order((double)a->position, (double)b->position);
}

static int by_identity(const void *left, const void *right)
{
    const struct device_listing *a = *(void *const *)left, *b = *(void *const *)right;
    int sign = order(a->node, b->node);
    sign = sign ? sign : strcmp(a->id, b->id);
    return sign ? sign : by_listing(a, b);
}

static int by_first_listing(const void *left, const void *right)
{
    const struct device_listing *a = *(void *const *)left, *b = *(void *const *)right;
    return a->first != b->first ? by_listing(a->first, b->first) : by_listing(a, b);
}

/* Ranks that each see one GPU all call it 0, so a number that is taken gives way to the next. */
static const char *make_label(struct report *report, const struct report_device *device)
{
    const char *host = report->node_count > 1 ? report->nodes[device->node].hostname : "";
    const char *stem = pool_printf(report->pool, "%s%s%s", host, *host ? ":" : "", device->is.kind);
    if (device->is.index < 0)
        return stem;
    long number = device->is.index, highest = -1;
    bool taken = false;
    for (const struct report_device *other = device;
         other != report->devices && (--other)->node == device->node;)
        if (strcmp(other->is.kind, device->is.kind) == 0) {
            long theirs = strtol(other->label + strlen(stem), NULL, 10);
            taken |= theirs == number;
            highest = theirs > highest ? theirs : highest;
        }
    return pool_printf(report->pool, "%s%ld", stem, taken ? highest + 1 : number);
}

static void add_listing(struct report *report, const struct device_listing *listing, unsigned kinds)
{
    struct report_input *input = listing->input;
    const struct record_device *listed = &input->record->devices[listing->position];
    if (listing == listing->first) {
        struct report_device *added = POOL_ADD(report->pool, report->devices, report->device_count);
        *added = (struct report_device){*listed, .node = input->node, .throttled_s = NAN,
                                        .idle = {NAN, false, NAN, NAN, NAN}, .peer_ratio = NAN};
        added->is.in_total = false;
        added->is.total = result_unknown();
        added->is.estimated_energy_j = NAN;
        added->label = make_label(report, added);
    }
    input->devices[listing->position] = report->device_count - 1;
    struct record_device *device = &report->devices[report->device_count - 1].is;
    device->in_total |= input->same_scope
                            ? listed->in_total
                            : device_is_countable(listed) && (kinds & scope_parse(listed->kind));
    device->shared |= listed->shared;
    device->throttle_reasons |= listed->throttle_reasons;
    device->other_pid = device->other_pid < 0 ? listed->other_pid : device->other_pid;
}

void merge_devices(struct report *report, const char *scope)
{
    struct pool *pool = report->pool;
    report->scope = choose_scope(report, scope);
    struct device_listing **listings = NULL;
    size_t count = 0;
    for (size_t n = 0; n < report->record_count; n++) {
        struct report_input *input = &report->inputs[n];
        const struct record *record = input->record;
        input->same_scope =
            strcmp(record->scope, report->scope) == 0 || (!scope && !*record->scope);
        input->meets_scope =
            input->same_scope || (scope_parse(record->scope) & scope_parse(report->scope));
        input->devices = pool_array(pool, record->device_count, sizeof *input->devices);
        struct device_listing *own = pool_array(pool, record->device_count, sizeof *own);
        for (size_t i = 0; i < record->device_count; i++) {
            const char *id = record->devices[i].id;
            own[i] = (struct device_listing){input, i, id, is_uuid(id) ? -1 : (double)input->node};
            *POOL_ADD(pool, listings, count) = &own[i];
        }
    }
    if (count == 0)
        return;
    qsort((void *)listings, count, sizeof(struct device_listing *), by_identity);
    for (size_t i = 0; i < count; i++) {
        bool same = i > 0 && listings[i]->node == listings[i - 1]->node &&
                    strcmp(listings[i]->id, listings[i - 1]->id) == 0;
        listings[i]->first = same ? listings[i - 1]->first : listings[i];
    }
    qsort((void *)listings, count, sizeof(struct device_listing *), by_first_listing);
    unsigned kinds = scope_parse(report->scope);
    for (size_t i = 0; i < count; i++)
        add_listing(report, listings[i], kinds);
    for (size_t i = 0; i < report->device_count; i++)
        report->nodes[report->devices[i].node].device_count += report->devices[i].is.in_total;
}
