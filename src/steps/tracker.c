#include "steps/tracker.h"

#include "base/ascii.h"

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

static struct read_time time_of(const struct step_event *event)
{
    return (struct read_time){event->time_ns, event->delay_ns};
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
static int64_t advance(struct step_candidate *candidate, const struct marker *marker,
                       const struct step_event *event, struct read_time *previous_end)
{
    int64_t gap = progress_advance(&candidate->progress, marker);
    candidate->bar_s = seconds_at(event, marker->facts->timer_at);
    if (gap == ABSENT) {
        if (!event->is_bar && marker->number == candidate->progress.last &&
            marker->rank == candidate->progress.rank)
            candidate->followed = time_of(event);
        return ABSENT;
    }
    uint64_t followed_for_ns =
        (uint64_t)candidate->followed.time_ns - (uint64_t)candidate->marked_ns;
    candidate->ends_late =
        candidate->followed.time_ns > candidate->marked_ns && candidate->progress.step_count > 1 &&
        followed_for_ns > SAME_MOMENT_NS && !event->is_bar &&
        followed_for_ns > ((uint64_t)event->time_ns - (uint64_t)candidate->marked_ns) / 3;
    *previous_end = candidate->followed;
    candidate->marked_ns = event->time_ns;
    candidate->followed = time_of(event);
    candidate->is_title = marker->facts->is_title && !event->is_bar;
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

static void close_step(struct tracker *tracker, struct read_time end, bool ended_late)
{
    struct step_event *event = &tracker->closing;
    if (!tracker->is_closing_held && !ended_late)
        return;
    event->is_repeat = !tracker->is_closing_held;
    event->gap = event->is_repeat ? 0 : event->gap;
    event_date(event, end);
    event->is_late = true;
    tracker->is_closing_held = false;
    report(tracker, event);
}

/* A loss under a bare "Epoch 3" belongs to that epoch. */
static void follow_titles(struct tracker *tracker, const struct step_event *event)
{
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (tracker->challengers[i].candidate.is_title)
            tracker->challengers[i].candidate.followed = time_of(event);
    if (!tracker->leader.is_title)
        return;
    tracker->leader.followed = time_of(event);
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
    const struct step_candidate *candidate = &challenger->candidate;
    switch (candidate->grade) {
    case GRADE_HINT:
        return (rises_unevenly(challenger) ? 6 : 3) + 2 * challenger->fall_count;
    case GRADE_LIKELY:
        return 2 + 2 * challenger->fall_count;
    case GRADE_BARE_BAR: {
        uint64_t waited_ns = (uint64_t)challenger->held[challenger->held_count - 1].time_ns -
                             (uint64_t)challenger->held[0].time_ns;
        bool is_proven =
            challenger->candidate.progress.has_restarted || waited_ns >= BARE_BAR_WAIT_NS;
        return is_proven ? 2 : HELD_CAPACITY;
    }
    default: /* "Batch 3/100" may yet prove to be an epoch and a step. */
        return 1 + (candidate->unit == UNIT_BATCH && candidate->total != ABSENT &&
                    candidate->progress.epoch == ABSENT);
    }
}

static bool is_longer_finished_bar(const struct step_candidate *other,
                                   const struct step_candidate *bar)
{
    return other->grade == GRADE_BARE_BAR && progress_is_finished(&other->progress) &&
           other->bar_s > bar->bar_s;
}

/* Of two bars with no label, the second is validation or training. Training takes the longer. */
static bool may_be_validation(const struct tracker *tracker, const struct step_candidate *bar)
{
    if (bar->grade != GRADE_BARE_BAR || bar->progress.has_restarted)
        return false;
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (is_longer_finished_bar(&tracker->challengers[i].candidate, bar))
            return true;
    return is_longer_finished_bar(&tracker->leader, bar);
}

static bool holds_finer_than_epochs(const struct challenger *challenger)
{
    return challenger->candidate.unit != UNIT_EPOCH &&
           challenger->candidate.grade >= GRADE_BARE_BAR && challenger->held_count > 0;
}

static size_t steps_needed(const struct tracker *tracker, const struct challenger *challenger)
{
    const struct step_candidate *leader = &tracker->leader;
    const struct step_candidate *candidate = &challenger->candidate;
    size_t alone = steps_needed_alone(challenger);

    if (may_be_validation(tracker, candidate))
        return NEVER;
    if (leader->grade == GRADE_NONE) {
        /* Give a finer counter one more epoch in which to prove itself. */
        for (size_t i = 0; candidate->unit == UNIT_EPOCH && i < tracker->challenger_count; i++)
            if (holds_finer_than_epochs(&tracker->challengers[i]))
                return alone + 1;
        return alone;
    }
    if (candidate->unit == UNIT_EPOCH && leader->unit != UNIT_EPOCH)
        return leader->grade <= GRADE_BARE_BAR && candidate->grade > leader->grade ? 3 : NEVER;
    if (candidate->unit != UNIT_EPOCH && leader->unit == UNIT_EPOCH)
        return candidate->grade >= GRADE_LIKELY || candidate->grade > leader->grade ? alone : NEVER;

    bool is_lone = leader->progress.step_count == 1;
    bool was_preparation = leader->grade == GRADE_BARE_BAR && !leader->progress.has_restarted &&
                           progress_is_finished(&leader->progress);
    if (candidate->grade > leader->grade)
        return is_lone || was_preparation || leader->grade == GRADE_HINT ? alone
                                                                         : at_least(alone, 2);
    if (candidate->grade < leader->grade)
        return is_lone && leader->grade < GRADE_TRAINING && candidate->grade > GRADE_HINT
                   ? at_least(alone, 3)
                   : NEVER;
    if (candidate->grade == GRADE_BARE_BAR)
        return was_preparation ? alone : NEVER;
    if (is_lone)
        return at_least(alone, 2);
    /* A second loop within one epoch is its validation, whatever it calls itself. */
    bool is_same_epoch =
        tracker->epoch != ABSENT && candidate->progress.epoch == leader->progress.epoch;
    return is_same_epoch ? NEVER : EQUAL_TAKEOVER_STEPS;
}

/* `is_current` says that the newest marker held is the line being scanned. */
static void promote(struct tracker *tracker, struct challenger *challenger, bool is_current)
{
    close_step(tracker, tracker->leader.followed, false);
    tracker->leader = challenger->candidate;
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
    struct step_candidate *bar = tracker->latest_bar;
    if (!bar || bar->progress.step_count == 0 || progress_is_finished(&bar->progress))
        return;
    bar->grade = GRADE_TRAINING;
    for (size_t i = 0; i < tracker->challenger_count; i++)
        if (bar == &tracker->challengers[i].candidate)
            consider(tracker, &tracker->challengers[i], false);
}

/* The marker's challenger. A new one displaces the weakest, and of those the stalest. */
static struct challenger *find_challenger(struct tracker *tracker, const struct marker *marker)
{
    const struct line_facts *facts = marker->facts;
    struct challenger *spare = tracker->challengers;
    for (size_t i = 0; i < tracker->challenger_count; i++) {
        struct challenger *challenger = &tracker->challengers[i];
        const struct step_candidate *candidate = &challenger->candidate;
        if (candidate->unit == facts->unit && candidate->shape == facts->shape &&
            candidate->total == marker->total)
            return challenger;
        if (candidate->grade != spare->candidate.grade ? candidate->grade < spare->candidate.grade
                                                       : challenger->seen_order < spare->seen_order)
            spare = challenger;
    }
    if (tracker->challenger_count < CHALLENGER_CAPACITY)
        spare = &tracker->challengers[tracker->challenger_count++];
    if (tracker->latest_bar == &spare->candidate)
        tracker->latest_bar = NULL;
    spare->candidate =
        (struct step_candidate){.unit = facts->unit, .shape = facts->shape, .total = marker->total};
    spare->held_count = spare->fall_count = 0;
    return spare;
}

static void challenge(struct tracker *tracker, const struct marker *marker,
                      struct step_event *event)
{
    struct challenger *challenger = find_challenger(tracker, marker);
    struct step_candidate *candidate = &challenger->candidate;
    challenger->seen_order = ++tracker->seen_count;
    candidate->stands_alone |= marker->facts->stands_alone;
    if (marker->facts->grade > candidate->grade)
        candidate->grade = marker->facts->grade;
    if (marker->facts->is_bar)
        tracker->latest_bar = candidate;

    struct read_time previous_end;
    event->gap = advance(candidate, marker, event, &previous_end);
    if (event->gap != ABSENT) {
        if (candidate->ends_late && challenger->held_count > 0)
            event_date(&challenger->held[challenger->held_count - 1], previous_end);
        /* Numbers that go up and down are sizes or identifiers, so only a rise is evidence. */
        bool fell = candidate->progress.has_restarted && !marker->facts->is_bar &&
                    marker->epoch == ABSENT && candidate->grade < GRADE_CLEAR;
        if (fell) {
            candidate->progress.has_restarted = false;
            challenger->fall_count++;
        }
        bool is_full = challenger->held_count == HELD_CAPACITY;
        if (is_full && event->gap > 0 && may_be_validation(tracker, candidate))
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

static bool belongs_to_leader(const struct step_candidate *leader, const struct marker *marker)
{
    const struct line_facts *facts = marker->facts;
    if (facts->unit != leader->unit)
        return false;
    if (marker->total != leader->total) /* Epochs may differ in length. */
        return facts->shape == leader->shape && facts->grade >= GRADE_LIKELY &&
               marker->epoch != leader->progress.epoch &&
               (marker->epoch > leader->progress.epoch ||
                marker->epoch <= leader->progress.first_epoch);
    if (facts->shape == leader->shape)
        return true;
    /* A line with other words counts if it is no weaker, or if it only moves the counter on. */
    if (facts->grade >= GRADE_CLEAR && facts->grade >= leader->grade)
        return marker->number != leader->progress.last || facts->is_bar;
    return facts->has_loss && marker->number > leader->progress.last;
}

static void lead(struct tracker *tracker, const struct marker *marker, struct step_event *event)
{
    struct step_candidate *leader = &tracker->leader;
    if (marker->facts->grade > leader->grade)
        leader->grade = marker->facts->grade;
    if (marker->facts->is_bar)
        tracker->latest_bar = leader;

    struct read_time previous_end;
    event->gap = advance(leader, marker, event, &previous_end);
    leader->total = marker->total;
    if (event->gap == ABSENT) {
        if (tracker->is_closing_held && marker->number == leader->progress.last)
            keep_closing_text(tracker, event);
        return;
    }
    close_step(tracker, previous_end, leader->ends_late);
    tracker->challenger_count = 0;
    if (tracker->latest_bar != leader)
        tracker->latest_bar = NULL;
    open_step(tracker, event);
}

/* In "Batch 2/0", "Batch 2/100", it is the number after the slash that counts. */
static bool is_epoch_and_step(struct tracker *tracker, const struct line_facts *facts,
                              const struct step_event *event)
{
    struct fraction *last = &tracker->fraction;
    if (facts->total_at == NOWHERE || facts->epoch_at != NOWHERE || facts->is_bar ||
        facts->unit <= UNIT_FRACTION || facts->grade == GRADE_NONE)
        return false;
    if (last->is_epoch_and_step)
        return facts->shape == last->shape;
    struct fraction now = {number_at(event, facts->number_at), number_at(event, facts->total_at),
                           facts->shape};
    bool only_total_rose = now.shape == last->shape && now.number == last->number &&
                           last->total > 0 && now.total > last->total;
    now.is_epoch_and_step = facts->has_loss && tracker->epoch == ABSENT &&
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

void tracker_see(struct tracker *tracker, const struct line_facts *facts, struct step_event *event)
{
    if (facts->heading)
        tracker->column = facts->heading;
    struct line_facts row;
    if (facts->unit == UNIT_ROW && tracker->column == COLUMN_SECOND &&
        facts->second_at != NOWHERE) {
        row = *facts;
        row.epoch_at = row.number_at;
        row.number_at = row.second_at;
        facts = &row;
    } else if (is_epoch_and_step(tracker, facts, event)) {
        row = *facts;
        row.epoch_at = row.number_at;
        row.number_at = row.total_at;
        row.total_at = NOWHERE;
        facts = &row;
    }
    if (facts->has_loss && facts->number_at == NOWHERE)
        follow_titles(tracker, event);
    if (facts->epoch_at != NOWHERE)
        tracker->epoch = number_at(event, facts->epoch_at);
    if (facts->has_loss && facts->unit <= UNIT_EPOCH && !facts->is_bar)
        credit_bar(tracker);
    if (facts->grade == GRADE_NONE ||
        (facts->unit == UNIT_ROW && !tracker->column && !facts->has_loss))
        return;

    struct marker marker = {
        .facts = facts,
        .number = number_at(event, facts->number_at),
        .total = number_at(event, facts->total_at),
        .epoch = facts->unit == UNIT_EPOCH ? ABSENT : tracker->epoch,
        .rank = number_at(event, facts->rank_at),
        .is_redrawn_row = facts->unit == UNIT_ROW && event->is_bar,
    };
    if (marker.number == ABSENT)
        return;
    event->number = marker.number;
    event->is_bar |= facts->is_bar;
    if (tracker->trusts_all || belongs_to_leader(&tracker->leader, &marker))
        lead(tracker, &marker, event);
    else
        challenge(tracker, &marker, event);
}

/* How good a last resort a challenger is; 0 if none at all. */
static int merit(const struct tracker *tracker, const struct challenger *challenger)
{
    if (challenger->fall_count > 0 || challenger->candidate.progress.is_counting_down ||
        may_be_validation(tracker, &challenger->candidate))
        return 0;
    if (challenger->held_count < (challenger->candidate.stands_alone ? 1U : 2U))
        return 0;
    return (int)challenger->candidate.grade +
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
    close_step(tracker, tracker->leader.followed, false);
}
