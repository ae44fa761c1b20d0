/*
 * An energy counter that says up to when its value is complete. It may be current at every read,
 * or come in batches seconds apart. Either way the curve goes from stamp to stamp, so a value that
 * has not moved yet is never taken for 0 J.
 */
#include "analysis/counter.h"
#include "analysis/shape.h"

/* Reads are costly, and the stamps make up for their being few. */
#define STEP_NS (250 * NS_PER_MS)
#define WATCHED_STEP_NS (50 * NS_PER_MS)
/* A job's power rises as the run starts and falls as it ends, so readings there must be short. */
#define EDGE_STEP_NS (20 * NS_PER_MS)
/* A value that was found unchanged this long after its stamp is waiting for a batch. */
#define FRESH_NS (200 * NS_PER_MS)

static void begin(struct analysis *analysis, const struct reading *reading)
{
    int64_t made_ns = reading->stamp_ns ? reading->stamp_ns : reading->previous_ns;
    analysis->counter = (struct counter_source){
        {reading->value, {made_ns}, reading_end_ns(reading)}, .seeking = reading->stamp_ns == 0};
    shape_gap(analysis, made_ns);
}

/*
 * The first value had no stamp, so it was either current or a whole batch old. Whether the first
 * update is soon followed by another tells which. False until that is known.
 */
static bool date_first_value(struct analysis *analysis, const struct reading *reading)
{
    struct counter_source *counter = &analysis->counter;
    if (counter->found_ns == 0)
        counter->found_ns = reading->stamp_ns;
    bool batched = reading->stamp_ns == counter->found_ns;
    if (batched && reading->time_ns - reading->stamp_ns <= FRESH_NS)
        return false;
    int64_t *made_ns = &counter->last.made.time_ns;
    if (batched)
        *made_ns = min_ns(*made_ns, reading->stamp_ns - analysis->channel->window_ns);
    else
        counter->last.read_ns = *made_ns;
    return true;
}

static void take_update(struct analysis *analysis, const struct reading *reading)
{
    struct count *last = &analysis->counter.last;
    int64_t from_ns = last->made.time_ns, made_ns = reading->stamp_ns;
    double energy_j = count_advance_j(analysis, last, reading->value, made_ns);
    /* A batch's energy may lie anywhere in it, so a cut through it is as good as untimed. */
    bool batched = last->read_ns - from_ns > FRESH_NS;
    if (isnan(energy_j)) {
        shape_gap(analysis, made_ns);
        analysis_warn(analysis, "reset", "had its energy counter reset, so some energy is missing",
                      "");
    } else {
        count_add(analysis, from_ns,
                  (struct moment){made_ns, batched ? (made_ns - from_ns) / 2 : 0}, energy_j);
    }
    last->ticks = reading->value;
    last->made.time_ns = made_ns;
    analysis->counter.seeking = false;
}

void stamped_take(struct analysis *analysis, const struct reading *reading, bool begins)
{
    struct counter_source *counter = &analysis->counter;
    bool moved = reading->stamp_ns > counter->last.made.time_ns;
    if (begins || (counter->frozen && moved)) {
        begin(analysis, reading);
        return;
    }
    if (moved && (!counter->seeking || date_first_value(analysis, reading))) {
        take_update(analysis, reading);
    } else if (!moved &&
               reading->time_ns - counter->last.made.time_ns > analysis->channel->batch_ns) {
        /* The device that this is a part of has its own warning, and may have dozens of parts. */
        if (!analysis->channel->inside)
            analysis_warn(analysis, "frozen",
                          "is not being updated by the system, so its energy is missing", "");
        counter->frozen = true;
        shape_gap(analysis, reading->time_ns);
    }
    counter->last.read_ns = reading->time_ns;
}

/* On a grid, so that a back end's channels can share one sample. */
struct request stamped_plan(const struct analysis *analysis)
{
    int64_t read_ns = analysis->counter.last.read_ns;
    if (is_stopping(analysis) && read_ns + READING_TICK_NS < analysis->stop_ns)
        return (struct request){0};
    bool at_edge = read_ns - EDGE_STEP_NS <= analysis->start_ns || is_stopping(analysis);
    bool wanted = is_watched(analysis) || analysis->counter.seeking;
    int64_t step_ns = at_edge ? EDGE_STEP_NS : wanted ? WATCHED_STEP_NS : STEP_NS;
    return (struct request){(read_ns / step_ns + 1) * step_ns};
}
