#include "steps/tracker.h"

#include "steps/ascii.h"

#define NEVER SIZE_MAX
/* A bar with no label may be preparing data, so it waits this long for a better counter. */
#define BARE_BAR_WAIT_NS INT64_C(10000000000)
/* The steps that a counter must take, with the leader silent, to replace one as good. */
#define EQUAL_TAKEOVER_STEPS 8
/* Lines that are closer than this to their marker were printed with it. */
#define SAME_MOMENT_NS INT64_C(20000000)
/* Larger numbers are stamps or identifiers. The limit also keeps sums from overflowing. */
#define NUMBER_LIMIT INT64_C(1000000000000000)

static inline int64_t number_at(const struct step_event *event, size_t at)
{
    if (at == NOWHERE)
        return ABSENT;
    const char *text = event->text;
    size_t end = event->text_bytes;
    size_t group_at = at;
    int64_t number = 0;
    for (;; group_at = ++at) {
        for (; at < end && is_digit(text[at]); at++) {
            number = number * 10 + (text[at] - '0');
            if (number >= NUMBER_LIMIT)
                return ABSENT;
        }
        bool has_thousands = end - at >= 4 && text[at] == ',' && at - group_at <= 3 &&
                             is_digit(text[at + 1]) && is_digit(text[at + 2]) &&
                             is_digit(text[at + 3]) && (end - at == 4 || !is_digit(text[at + 4]));
        if (!has_thousands)
            return number;
    }
}

/* Reads "02:03" or "1:02:03". */
static int64_t seconds_at(const struct step_event *event, size_t at)
{
    int64_t total_s = 0, part = 0;
    for (; at < event->text_bytes && (is_digit(event->text[at]) || event->text[at] == ':'); at++) {
        if (total_s + part > INT32_MAX)
            break;
        total_s = event->text[at] == ':' ? (total_s + part) * 60 : total_s;
        part = event->text[at] == ':' ? 0 : part * 10 + (event->text[at] - '0');
    }
    return total_s + part;
}

static void report(struct tracker *tracker, struct step_event *event)
{
    /* A bar's counter can arrive before another stream's line and be judged after it. */
    if (event->time_ns < tracker->reported_ns)
        event->time_ns = tracker->reported_ns;
    tracker->reported_ns = event->time_ns;
    tracker->on_step(tracker->context, event);
}

/* Returns the marker's gap, or ABSENT. A new step also settles when the one before it ended. */
static int64_t advance(struct track *track, const struct marker *marker,
                       const struct step_event *event, int64_t *previous_end_ns)
{
    int64_t gap = progress_advance(&track->progress, marker);
    track->bar_s = seconds_at(event, marker->reading->timer_at);
    if (gap == ABSENT) {
        if (!event->is_bar && marker->number == track->progress.last &&
            marker->speaker == track->progress.speaker)
            track->followed_ns = event->time_ns;
        return ABSENT;
    }
    uint64_t followed_for_ns = (uint64_t)track->followed_ns - (uint64_t)track->marked_ns;
    track->ends_late =
        track->followed_ns > track->marked_ns && track->progress.step_count > 1 &&
        followed_for_ns > SAME_MOMENT_NS && !event->is_bar &&
        followed_for_ns > ((uint64_t)event->time_ns - (uint64_t)track->marked_ns) / 3;
    *previous_end_ns = track->followed_ns;
    track->marked_ns = track->followed_ns = event->time_ns;
    track->is_title = marker->reading->is_title && !event->is_bar;
    return gap;
}

static void keep_closing_text(struct tracker *tracker, const struct step_event *event)
{
    tracker->closing.text = memcpy(tracker->closing_text, event->text, event->text_bytes);
    tracker->closing.text_bytes = event->text_bytes;
}

/* Reports the leader's marker, unless its step is expected to go on. */
static void open_step(struct tracker *tracker, struct step_event *event)
{
    tracker->closing = *event;
    keep_closing_text(tracker, event);
    tracker->is_closing_held = tracker->leader.ends_late;
    if (!tracker->is_closing_held)
        report(tracker, event);
}

static void close_step(struct tracker *tracker, int64_t end_ns, bool ended_late)
{
    struct step_event *event = &tracker->closing;
    if (!tracker->is_closing_held && !ended_late)
        return;
    event->is_repeat = !tracker->is_closing_held;
    event->gap = event->is_repeat ? 0 : event->gap;
    event->time_ns = end_ns;
    event->is_late = true;
    tracker->is_closing_held = false;
    report(tracker, event);
}

/* A loss under a bare "Epoch 3" belongs to that epoch. */
static void follow_titles(struct tracker *tracker, const struct step_event *event)
{
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (tracker->challengers[i].track.is_title)
            tracker->challengers[i].track.followed_ns = event->time_ns;
    if (!tracker->leader.is_title)
        return;
    tracker->leader.followed_ns = event->time_ns;
    if (tracker->is_closing_held)
        keep_closing_text(tracker, event);
}

static size_t at_least(size_t count, size_t least)
{
    return count > least ? count : least;
}

/* Numbers that jump about often rise twice, but seldom by the same amount. */
static bool rises_unevenly(const struct challenger *challenger)
{
    size_t count = challenger->held_count;
    return count >= 3 && challenger->held[count - 1].gap != challenger->held[count - 2].gap;
}

static size_t steps_needed_alone(const struct challenger *challenger)
{
    const struct track *track = &challenger->track;
    switch (track->grade) {
    case GRADE_HINT:
        return (rises_unevenly(challenger) ? 6 : 3) + 2 * challenger->fall_count;
    case GRADE_LIKELY:
        return 2 + 2 * challenger->fall_count;
    case GRADE_BARE_BAR: {
        uint64_t waited_ns = (uint64_t)challenger->held[challenger->held_count - 1].time_ns -
                             (uint64_t)challenger->held[0].time_ns;
        bool is_proven = challenger->track.progress.has_restarted || waited_ns >= BARE_BAR_WAIT_NS;
        return is_proven ? 2 : HELD_CAPACITY;
    }
    default: /* "Batch 3/100" may yet prove to be an epoch and a step. */
        return 1 + (track->unit == UNIT_BATCH && track->total != ABSENT &&
                    track->progress.epoch == ABSENT);
    }
}

static bool is_longer_finished_bar(const struct track *other, const struct track *bar)
{
    return other->grade == GRADE_BARE_BAR && progress_is_finished(&other->progress) &&
           other->bar_s > bar->bar_s;
}

/* Of two bars with no label, the second is validation or training. Training takes the longer. */
static bool may_be_validation(const struct tracker *tracker, const struct track *bar)
{
    if (bar->grade != GRADE_BARE_BAR || bar->progress.has_restarted)
        return false;
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (is_longer_finished_bar(&tracker->challengers[i].track, bar))
            return true;
    return is_longer_finished_bar(&tracker->leader, bar);
}

static bool holds_finer_than_epochs(const struct challenger *challenger)
{
    return challenger->track.unit != UNIT_EPOCH && challenger->track.grade >= GRADE_BARE_BAR &&
           challenger->held_count > 0;
}

static size_t steps_needed(const struct tracker *tracker, const struct challenger *challenger)
{
    const struct track *leader = &tracker->leader;
    const struct track *track = &challenger->track;
    size_t alone = steps_needed_alone(challenger);

    if (may_be_validation(tracker, track))
        return NEVER;
    if (leader->grade == GRADE_NONE) {
        /* Give a finer counter one more epoch in which to prove itself. */
        for (size_t i = 0; track->unit == UNIT_EPOCH && i < tracker->challenger_count; i++)
            if (holds_finer_than_epochs(&tracker->challengers[i]))
                return alone + 1;
        return alone;
    }
    if (track->unit == UNIT_EPOCH && leader->unit != UNIT_EPOCH)
        return leader->grade <= GRADE_BARE_BAR && track->grade > leader->grade ? 3 : NEVER;
    if (track->unit != UNIT_EPOCH && leader->unit == UNIT_EPOCH)
        return track->grade >= GRADE_LIKELY || track->grade > leader->grade ? alone : NEVER;

    bool is_lone = leader->progress.step_count == 1;
    bool was_preparation = leader->grade == GRADE_BARE_BAR && !leader->progress.has_restarted &&
                           progress_is_finished(&leader->progress);
    if (track->grade > leader->grade)
        return is_lone || was_preparation || leader->grade == GRADE_HINT ? alone
                                                                         : at_least(alone, 2);
    if (track->grade < leader->grade)
        return is_lone && leader->grade < GRADE_TRAINING && track->grade > GRADE_HINT
                   ? at_least(alone, 3)
                   : NEVER;
    if (track->grade == GRADE_BARE_BAR)
        return was_preparation ? alone : NEVER;
    if (is_lone)
        return at_least(alone, 2);
    /* A second loop within one epoch is its validation, whatever it calls itself. */
    bool is_same_epoch =
        tracker->epoch != ABSENT && track->progress.epoch == leader->progress.epoch;
    return is_same_epoch ? NEVER : EQUAL_TAKEOVER_STEPS;
}

/* `is_current` says that the newest marker held is the line being scanned. */
static void promote(struct tracker *tracker, struct challenger *challenger, bool is_current)
{
    close_step(tracker, tracker->leader.followed_ns, false);
    tracker->leader = challenger->track;
    tracker->challenger_count = 0;
    tracker->latest_bar = NULL;
    challenger->held[0].gap = 0;
    for (size_t i = 0; i < challenger->held_count; i++) {
        struct step_event *event = &challenger->held[i];
        event->is_late = !is_current || i + 1 < challenger->held_count;
        if (i + 1 < challenger->held_count)
            report(tracker, event);
        else
            open_step(tracker, event);
    }
}

static void consider(struct tracker *tracker, struct challenger *challenger, bool is_current)
{
    if (challenger->held_count > 0 && challenger->held_count >= steps_needed(tracker, challenger))
        promote(tracker, challenger, is_current);
}

/* A loss that is printed while a bar is under way shows that the bar is training. */
static void credit_bar(struct tracker *tracker)
{
    struct track *bar = tracker->latest_bar;
    if (!bar || bar->progress.step_count == 0 || progress_is_finished(&bar->progress))
        return;
    bar->grade = GRADE_TRAINING;
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (bar == &tracker->challengers[i].track)
            consider(tracker, &tracker->challengers[i], false);
}

/* The marker's challenger. A new one displaces the weakest, and of those the stalest. */
static struct challenger *find_challenger(struct tracker *tracker, const struct marker *marker)
{
    const struct reading *reading = marker->reading;
    struct challenger *spare = tracker->challengers;
    for (size_t i = 0; i < tracker->challenger_count; i++) {
        struct challenger *challenger = &tracker->challengers[i];
        const struct track *track = &challenger->track;
        if (track->unit == reading->unit && track->shape == reading->shape &&
            track->total == marker->total)
            return challenger;
        if (track->grade != spare->track.grade ? track->grade < spare->track.grade
                                               : challenger->seen_order < spare->seen_order)
            spare = challenger;
    }
    if (tracker->challenger_count < CHALLENGER_CAPACITY)
        spare = &tracker->challengers[tracker->challenger_count++];
    if (tracker->latest_bar == &spare->track)
        tracker->latest_bar = NULL;
    spare->track =
        (struct track){.unit = reading->unit, .shape = reading->shape, .total = marker->total};
    spare->held_count = spare->fall_count = 0;
    return spare;
}

static void challenge(struct tracker *tracker, const struct marker *marker,
                      struct step_event *event)
{
    struct challenger *challenger = find_challenger(tracker, marker);
    struct track *track = &challenger->track;
    challenger->seen_order = ++tracker->seen_count;
    track->stands_alone |= marker->reading->stands_alone;
    if (marker->reading->grade > track->grade)
        track->grade = marker->reading->grade;
    if (marker->reading->is_bar)
        tracker->latest_bar = track;

    int64_t previous_end_ns;
    event->gap = advance(track, marker, event, &previous_end_ns);
    if (event->gap != ABSENT) {
        if (track->ends_late && challenger->held_count > 0)
            challenger->held[challenger->held_count - 1].time_ns = previous_end_ns;
        /* Numbers that go up and down are sizes or identifiers, so only a rise is evidence. */
        bool fell = track->progress.has_restarted && !marker->reading->is_bar &&
                    marker->epoch == ABSENT && track->grade < GRADE_CLEAR;
        if (fell) {
            track->progress.has_restarted = false;
            challenger->fall_count++;
        }
        bool is_full = challenger->held_count == HELD_CAPACITY;
        if (is_full && event->gap > 0 && may_be_validation(tracker, track))
            event->gap += challenger->held[--challenger->held_count].gap;
        else if (fell || is_full)
            challenger->held_count = 0;
        size_t slot = challenger->held_count++;
        challenger->held[slot] = *event;
        challenger->held[slot].text =
            memcpy(challenger->held_text[slot], event->text, event->text_bytes);
    }
    consider(tracker, challenger, event->gap != ABSENT);
}

static bool belongs_to_leader(const struct track *leader, const struct marker *marker)
{
    const struct reading *reading = marker->reading;
    if (reading->unit != leader->unit)
        return false;
    if (marker->total != leader->total) /* Epochs may differ in length. */
        return reading->shape == leader->shape && reading->grade >= GRADE_LIKELY &&
               marker->epoch != leader->progress.epoch &&
               (marker->epoch > leader->progress.epoch ||
                marker->epoch <= leader->progress.first_epoch);
    if (reading->shape == leader->shape)
        return true;
    /* Other wording counts if it is no weaker, or if it only moves the counter on. */
    if (reading->grade >= GRADE_CLEAR && reading->grade >= leader->grade)
        return marker->number != leader->progress.last || reading->is_bar;
    return reading->has_loss && marker->number > leader->progress.last;
}

static void lead(struct tracker *tracker, const struct marker *marker, struct step_event *event)
{
    struct track *leader = &tracker->leader;
    if (marker->reading->grade > leader->grade)
        leader->grade = marker->reading->grade;
    if (marker->reading->is_bar)
        tracker->latest_bar = leader;

    int64_t previous_end_ns;
    event->gap = advance(leader, marker, event, &previous_end_ns);
    leader->total = marker->total;
    if (event->gap == ABSENT) {
        if (tracker->is_closing_held && marker->number == leader->progress.last)
            keep_closing_text(tracker, event);
        return;
    }
    close_step(tracker, previous_end_ns, leader->ends_late);
    tracker->challenger_count = 0;
    if (tracker->latest_bar != leader)
        tracker->latest_bar = NULL;
    open_step(tracker, event);
}

/* In "Batch 2/0", "Batch 2/100", it is the number after the slash that counts. */
static bool is_epoch_and_step(struct tracker *tracker, const struct reading *reading,
                              const struct step_event *event)
{
    struct fraction *last = &tracker->fraction;
    if (reading->total_at == NOWHERE || reading->epoch_at != NOWHERE || reading->is_bar ||
        reading->unit <= UNIT_FRACTION || reading->grade == GRADE_NONE)
        return false;
    if (last->is_epoch_and_step)
        return reading->shape == last->shape;
    struct fraction now = {number_at(event, reading->number_at),
                           number_at(event, reading->total_at), reading->shape};
    bool only_total_rose = now.shape == last->shape && now.number == last->number &&
                           last->total > 0 && now.total > last->total;
    now.is_epoch_and_step = reading->has_loss && tracker->epoch == ABSENT &&
                            tracker->leader.progress.step_count <= 1 &&
                            (now.total == 0 || only_total_rose);
    *last = now;
    return now.is_epoch_and_step;
}

void tracker_init(struct tracker *tracker, step_callback *on_step, void *context, bool trusts_all)
{
    tracker->on_step = on_step;
    tracker->context = context;
    tracker->trusts_all = trusts_all;
    tracker->epoch = ABSENT;
    tracker->reported_ns = INT64_MIN;
}

void tracker_see(struct tracker *tracker, const struct reading *reading, struct step_event *event)
{
    if (reading->heading)
        tracker->column = reading->heading;
    struct reading row;
    if (reading->unit == UNIT_ROW && tracker->column == COLUMN_SECOND &&
        reading->second_at != NOWHERE) {
        row = *reading;
        row.epoch_at = row.number_at;
        row.number_at = row.second_at;
        reading = &row;
    } else if (is_epoch_and_step(tracker, reading, event)) {
        row = *reading;
        row.epoch_at = row.number_at;
        row.number_at = row.total_at;
        row.total_at = NOWHERE;
        reading = &row;
    }
    if (reading->has_loss && reading->number_at == NOWHERE)
        follow_titles(tracker, event);
    if (reading->epoch_at != NOWHERE)
        tracker->epoch = number_at(event, reading->epoch_at);
    if (reading->has_loss && reading->unit <= UNIT_EPOCH && !reading->is_bar)
        credit_bar(tracker);
    if (reading->grade == GRADE_NONE ||
        (reading->unit == UNIT_ROW && !tracker->column && !reading->has_loss))
        return;

    struct marker marker = {
        .reading = reading,
        .number = number_at(event, reading->number_at),
        .total = number_at(event, reading->total_at),
        .epoch = reading->unit == UNIT_EPOCH ? ABSENT : tracker->epoch,
        .speaker = number_at(event, reading->speaker_at),
        .is_redrawn_row = reading->unit == UNIT_ROW && event->is_bar,
    };
    if (marker.number == ABSENT)
        return;
    event->number = marker.number;
    event->is_bar |= reading->is_bar;
    if (tracker->trusts_all || belongs_to_leader(&tracker->leader, &marker))
        lead(tracker, &marker, event);
    else
        challenge(tracker, &marker, event);
}

/* How good a last resort a challenger is; 0 if none at all. */
static int merit(const struct tracker *tracker, const struct challenger *challenger)
{
    if (challenger->fall_count > 0 || challenger->track.progress.is_counting_down ||
        may_be_validation(tracker, &challenger->track))
        return 0;
    if (challenger->held_count < (challenger->track.stands_alone ? 1U : 2U))
        return 0;
    return (int)challenger->track.grade +
           (holds_finer_than_epochs(challenger) ? GRADE_TRAINING : 0);
}

void tracker_finish(struct tracker *tracker)
{
    struct challenger *best = NULL;
    for (size_t i = 0; tracker->leader.grade == GRADE_NONE && i < tracker->challenger_count; i++)
        if (merit(tracker, &tracker->challengers[i]) > (best ? merit(tracker, best) : 0))
            best = &tracker->challengers[i];
    if (best)
        promote(tracker, best, false);
    close_step(tracker, tracker->leader.followed_ns, false);
}
