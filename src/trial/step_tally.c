#include "trial/step_tally.h"

#include "base/duration.h"

#include <math.h>

/* A board takes a moment to find its clock under a new limit, and its sensor to follow. */
#define ADJUSTING_NS (150 * NS_PER_MS)

void step_tally_add(struct step_tally *tally, int64_t end_ns, double units)
{
    end_ns = max_ns(end_ns, tally->end_ns);
    double time_s = tally->steps > 0 ? seconds(end_ns - tally->end_ns) : 0;
    double work = isnan(units) ? 1 : units;
    tally->steps++;
    tally->end_ns = end_ns;
    tally->work += work;
    tally->time_squares += time_s * time_s;
    tally->work_squares += work * work;
    tally->products += time_s * work;
}

bool span_timer_poll(struct span_timer *timer, const struct step_tally *now,
                     struct limit_span *span)
{
    const struct step_tally *start = &timer->start;
    if (start->steps == 0) {
        if (now->end_ns >= timer->set_ns + ADJUSTING_NS)
            timer->start = *now;
        return false;
    }
    double steps = (double)(now->steps - start->steps), work = now->work - start->work;
    double time_s = seconds(now->end_ns - start->end_ns);
    if (steps < timer->order.steps || time_s < timer->order.duration_s || work <= 0)
        return false;

    /* The sum of the squares by which the steps miss the span's time per unit of work. */
    double pace = time_s / work;
    double squares = now->time_squares - start->time_squares -
                     2 * pace * (now->products - start->products) +
                     pace * pace * (now->work_squares - start->work_squares);
    double deviation_s = sqrt(fmax(0, squares) / (steps - 1));
    *span = (struct limit_span){timer->order.limit_w,         steps, work, time_s,
                                deviation_s * steps / time_s, NAN,   NAN};
    return true;
}
