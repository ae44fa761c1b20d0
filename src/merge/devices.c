/* Which nodes and devices the records have between them, and which are in the total. */
#include "merge/merge.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Shorter names first, so that node9 comes before node10. */
static int by_host(const void *left, const void *right)
{
    const struct record *a = (*(struct share *const *)left)->record;
    const struct record *b = (*(struct share *const *)right)->record;
    int sign = order((double)strlen(a->hostname), (double)strlen(b->hostname));
    sign = sign ? sign : strcmp(a->hostname, b->hostname);
    return sign ? sign : order(a->rank, b->rank);
}

void merge_nodes(struct report *report)
{
    struct pool *pool = &report->pool;
    size_t count = report->record_count;
    struct share **sorted = (struct share **)pool_array(pool, count, sizeof(struct share *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &report->shares[i];
    qsort((void *)sorted, count, sizeof(struct share *), by_host);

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
                device_is_countable(&record->devices[j]) ? kinds_named(record->devices[j].kind) : 0;
        if (!*record->scope)
            continue;
        first = *first ? first : record->scope;
        other = strcmp(first, record->scope) != 0 ? record->scope : other;
        common &= kinds_named(record->scope);
        any |= kinds_named(record->scope);
    }
    if (!asked && !other)
        return first;

    bool all = asked && strcasecmp(asked, "all") == 0;
    unsigned kinds = kinds_apart(all      ? present
                                 : asked  ? kinds_named(asked)
                                 : common ? common
                                          : kinds_usual(any));
    const char *scope = kinds_text(&report->pool, kinds & present);
    if (!asked)
        report_warn(report,
                    "the records' totals cover different kinds (%s; %s), so this one covers %s; "
                    "--scope chooses",
                    first, other, scope);
    else if (kinds & ~present)
        report_warn(report, "the scope includes %s, which no record measured",
                    kinds_text(&report->pool, kinds & ~present));
    return scope;
}

/* A UUID is the same device from any host or container. Any other id holds on its host only. */
static bool is_uuid(const char *id)
{
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    size_t length = strlen(id), matched = 0;
    for (const char *tail = length < strlen(form) ? "" : id + length - strlen(form);
         form[matched] == 'x' ? isxdigit((unsigned char)tail[matched])
                              : form[matched] && tail[matched] == '-';)
        matched++;
    return !form[matched] || strncmp(id, "GPU-", 4) == 0;
}

/* A device as one record lists it. */
struct listing {
    struct share *share;
    size_t position;
    const char *id;
    double node;                 /* -1 for a UUID. */
    const struct listing *first; /* Of the same device. */
};

static int by_place(const struct listing *a, const struct listing *b)
{
    int sign = order((double)a->share->node, (double)b->share->node);
    sign = sign ? sign : order(a->share->record->rank, b->share->record->rank);
    sign = sign ? sign : (a->share > b->share) - (a->share < b->share);
    return sign ? sign : order((double)a->position, (double)b->position);
}

static int by_identity(const void *left, const void *right)
{
    const struct listing *a = *(struct listing *const *)left, *b = *(struct listing *const *)right;
    int sign = order(a->node, b->node);
    sign = sign ? sign : strcmp(a->id, b->id);
    return sign ? sign : by_place(a, b);
}

static int by_first_place(const void *left, const void *right)
{
    const struct listing *a = *(struct listing *const *)left, *b = *(struct listing *const *)right;
    return a->first != b->first ? by_place(a->first, b->first) : by_place(a, b);
}

/* Ranks that each see one GPU all call it 0, so a number that is taken gives way to the next. */
static const char *make_label(struct report *report, const struct report_device *device)
{
    const char *host = report->node_count > 1 ? report->nodes[device->node].hostname : "";
    const char *stem =
        pool_printf(&report->pool, "%s%s%s", host, *host ? ":" : "", device->is.kind);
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
    return pool_printf(&report->pool, "%s%ld", stem, taken ? highest + 1 : number);
}

static void add_listing(struct report *report, const struct listing *listing, unsigned kinds)
{
    struct share *share = listing->share;
    const struct record_device *listed = &share->record->devices[listing->position];
    if (listing == listing->first) {
        struct report_device *added =
            POOL_ADD(&report->pool, report->devices, report->device_count);
        *added = (struct report_device){*listed, .node = share->node, .throttled_s = NAN,
                                        .idle_s = NAN, .peer_ratio = NAN};
        added->is.in_total = false;
        added->is.estimated_energy_j = NAN;
        added->label = make_label(report, added);
    }
    share->devices[listing->position] = report->device_count - 1;
    struct record_device *device = &report->devices[report->device_count - 1].is;
    device->in_total |= share->same_scope
                            ? listed->in_total
                            : device_is_countable(listed) && (kinds & kinds_named(listed->kind));
    device->shared |= listed->shared;
    device->throttle_reasons |= listed->throttle_reasons;
    device->other_pid = device->other_pid < 0 ? listed->other_pid : device->other_pid;
}

void merge_devices(struct report *report, const char *scope)
{
    struct pool *pool = &report->pool;
    report->scope = choose_scope(report, scope);
    struct listing **listings = NULL;
    size_t count = 0;
    for (struct share *share = report->shares; share < report->shares + report->record_count;
         share++) {
        const struct record *record = share->record;
        share->same_scope =
            strcmp(record->scope, report->scope) == 0 || (!scope && !*record->scope);
        share->meets_scope =
            share->same_scope || (kinds_named(record->scope) & kinds_named(report->scope));
        share->devices = pool_array(pool, record->device_count, sizeof *share->devices);
        struct listing *own = pool_array(pool, record->device_count, sizeof *own);
        for (size_t i = 0; i < record->device_count; i++) {
            const char *id = record->devices[i].id;
            own[i] = (struct listing){share, i, id, is_uuid(id) ? -1 : (double)share->node};
            *POOL_ADD(pool, listings, count) = &own[i];
        }
    }
    if (count == 0)
        return;
    qsort((void *)listings, count, sizeof(struct listing *), by_identity);
    for (size_t i = 0; i < count; i++) {
        bool same = i > 0 && listings[i]->node == listings[i - 1]->node &&
                    strcmp(listings[i]->id, listings[i - 1]->id) == 0;
        listings[i]->first = same ? listings[i - 1]->first : listings[i];
    }
    qsort((void *)listings, count, sizeof(struct listing *), by_first_place);
    unsigned kinds = kinds_named(report->scope);
    for (size_t i = 0; i < count; i++)
        add_listing(report, listings[i], kinds);
    for (size_t i = 0; i < report->device_count; i++)
        report->nodes[report->devices[i].node].device_count += report->devices[i].is.in_total;
}
