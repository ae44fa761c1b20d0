#include "base/duration.h"
#include "meter/meter.h"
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

struct timeline attribution_timeline(joules_meter *meter, size_t device, struct stretch stretch)
{
    const struct attribution *attribution = &meter->ledger.attribution;
    struct timeline timeline = {.name_count = (int)attribution->account_count};
    int64_t start_ns = stretch.start_ns - FIT_REACH_NS, end_ns = stretch.end_ns + FIT_REACH_NS;
    for (size_t i = 0; i < attribution->account_count; i++) {
        const struct cover *cover = account_cover(attribution->accounts[i], device);
        for (size_t j = cover_find(cover, start_ns);
             j < cover->count && cover->stretches[j].start_ns < end_ns; j++)
            timeline_add(&timeline, (int)i, attribution->accounts[i]->name->hash,
                         cover->stretches[j]);
    }
    for (const joules_window *window = meter->ledger.waiting.first; window; window = window->next) {
        int only = window->device;
        if (window->stage != STAGE_SETTLED && !window->summed && window->name->account &&
            (only == ALL_DEVICES || (size_t)only == device))
            timeline_add(&timeline, window->name->account->number, window->name->hash,
                         (struct stretch){window->start_ns, min_ns(window->end_ns, end_ns)});
    }
    timeline_finish(&timeline);
    return timeline;
}

bool attribution_excerpt(joules_meter *meter, size_t device, struct stretch stretch,
                         struct excerpt *excerpt)
{
    struct track *track = meter->tracks[device];
    pthread_mutex_lock(&track->lock);
    bool taken = excerpt_take(excerpt, track->analysis, stretch, &meter->ledger.attribution.blind);
    pthread_mutex_unlock(&track->lock);
    return taken;
}

struct pass {
    struct excerpt excerpt;
    struct sharpener sharpener;
    int64_t last_edge_ns; /* 0 if the device is not sharpened. */
};

struct pass *pass_new(joules_meter *meter, struct stretch stretch)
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
            timeline = attribution_timeline(meter, i, stretch);
        }
        /* A cell's misfit begins as that of the one before. */
        struct stretch seen = {stretch.start_ns - NS_PER_S, stretch.end_ns};
        if (!timeline.failed && timeline.count > 0 &&
            attribution_excerpt(meter, i, seen, &pass[i].excerpt) &&
            sharpener_init(&pass[i].sharpener, &attribution->models[i], &timeline,
                           &pass[i].excerpt))
            pass[i].last_edge_ns = timeline.edges[timeline.count - 1].time_ns;
    }
    timeline_free(&timeline);
    return pass;
}

void pass_free(joules_meter *meter, struct pass *pass)
{
    for (size_t i = 0; pass && i < meter->device_count; i++) {
        sharpener_free(&pass[i].sharpener);
        excerpt_free(&pass[i].excerpt);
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
