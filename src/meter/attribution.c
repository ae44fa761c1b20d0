#include "meter/attribution.h"

#include "base/duration.h"
#include "meter/account.h"
#include "meter/window.h"

#include <stdlib.h>

bool attribution_start(joules_meter *meter)
{
    struct attribution *attribution = &meter->ledger.attribution;
    attribution->sealed_ns = attribution->fitted_ns = attribution->passed_ns = meter->run.start_ns;
    attribution->models = calloc(meter->device_count + 1, sizeof *attribution->models);
    attribution->headway = calloc(meter->device_count + 1, sizeof *attribution->headway);
    return attribution->models && attribution->headway;
}

void attribution_free(joules_meter *meter)
{
    struct attribution *attribution = &meter->ledger.attribution;
    for (size_t i = 0; i < attribution->account_count; i++)
        account_free(attribution->accounts[i]);
    for (size_t i = 0; attribution->models && i < meter->device_count; i++)
        free(attribution->models[i].names);
    free((void *)attribution->accounts);
    free(attribution->models);
    free(attribution->headway);
    cover_free(&attribution->blind);
}

struct timeline attribution_timeline(joules_meter *meter, size_t device, struct time_range range)
{
    const struct attribution *attribution = &meter->ledger.attribution;
    struct timeline timeline = {.name_count = (int)attribution->account_count};
    int64_t start_ns = range.start_ns - FIT_REACH_NS, end_ns = range.end_ns + FIT_REACH_NS;
    for (size_t i = 0; i < attribution->account_count; i++) {
        const struct cover *cover = account_cover(attribution->accounts[i], device);
        for (size_t j = cover_find(cover, start_ns);
             j < cover->count && cover->ranges[j].start_ns < end_ns; j++)
            timeline_add(&timeline, (int)i, attribution->accounts[i]->name->hash, cover->ranges[j]);
    }
    for (const joules_window *window = meter->ledger.waiting.first; window; window = window->next) {
        int only = window->device;
        if (window->stage != STAGE_SETTLED && !window->summed && window->name->account &&
            (only == ALL_DEVICES || (size_t)only == device))
            timeline_add(&timeline, window->name->account->number, window->name->hash,
                         (struct time_range){window->start_ns, min_ns(window->end_ns, end_ns)});
    }
    timeline_finish(&timeline);
    return timeline;
}

bool attribution_history(joules_meter *meter, size_t device, struct time_range range,
                         struct history_copy *history)
{
    struct track *track = meter->tracks[device];
    pthread_mutex_lock(&track->lock);
    bool taken =
        analysis_copy_history(track->analysis, range, &meter->ledger.attribution.blind, history);
    pthread_mutex_unlock(&track->lock);
    return taken;
}

struct pass {
    struct history_copy history;
    struct sharpener sharpener;
    int64_t last_edge_ns; /* 0 if the device is not sharpened. */
};

struct pass *pass_new(joules_meter *meter, struct time_range range)
{
    const struct attribution *attribution = &meter->ledger.attribution;
    struct pass *pass = NULL;
    struct timeline timeline = {0};
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!attribution->models[i].names ||
            !(pass = pass ? pass : calloc(meter->device_count, sizeof *pass)))
            continue;
        if (attribution->is_per_device || !timeline.edges) {
            timeline_free(&timeline);
            timeline = attribution_timeline(meter, i, range);
        }
        /* A cell's misfit begins as that of the one before. */
        struct time_range seen = {range.start_ns - NS_PER_S, range.end_ns};
        if (!timeline.failed && timeline.count > 0 &&
            attribution_history(meter, i, seen, &pass[i].history) &&
            sharpener_init(&pass[i].sharpener, &attribution->models[i], &timeline,
                           &pass[i].history))
            pass[i].last_edge_ns = timeline.edges[timeline.count - 1].time_ns;
    }
    timeline_free(&timeline);
    return pass;
}

void pass_free(joules_meter *meter, struct pass *pass)
{
    for (size_t i = 0; pass && i < meter->device_count; i++) {
        sharpener_free(&pass[i].sharpener);
        history_copy_free(&pass[i].history);
    }
    free(pass);
}

void pass_until(joules_meter *meter, struct pass *pass, struct headway *headway,
                const joules_window *window, int64_t time_ns)
{
    for (size_t i = 0; i < meter->device_count; i++) {
        headway[i].time_ns = max_ns(headway[i].time_ns, meter->ledger.attribution.sealed_ns);
        if (pass && pass[i].last_edge_ns)
            sharpen_until(&pass[i].sharpener, &headway[i], time_ns,
                          window->is_late ? pass[i].last_edge_ns : NEVER);
        else
            headway[i].at_edge = false;
        headway[i].time_ns = max_ns(headway[i].time_ns, time_ns);
    }
}
