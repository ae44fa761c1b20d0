/*
 * A track turns one channel's raw reads into its curve. It picks the best source that answers,
 * polls it when there is something to learn, checks it against the energy counter, and turns
 * faults into gaps. It knows no threads: whoever calls track_poll() at the times that it asks for
 * drives it, on any clock.
 */
#ifndef JOULES_METER_TRACK_H
#define JOULES_METER_TRACK_H

#include "base/os.h"
#include "meter/cadence.h"
#include "meter/curve.h"
#include "meter/variety.h"
#include "sensor/counter_trial.h"

#define NEVER INT64_MAX

/* Best first, except that a counter on trial is the best. */
enum source { SOURCE_BUFFER, SOURCE_INSTANT, SOURCE_COUNTER, SOURCE_AVERAGE, SOURCE_AUTO };
extern const char *const source_names[SOURCE_AUTO + 1];

/* What the tracks of a meter share. */
struct run {
    const struct clock *clock;
    struct notices notices;
    enum source source;
    bool memory_power;
    int64_t history_ns;

    _Atomic int64_t start_ns; /* Both NEVER until they are known. */
    _Atomic int64_t stop_ns;
    _Atomic int64_t hurry_until_ns; /* Somebody wants fresh figures. */
    _Atomic int64_t resumed_ns;     /* When the process last came back from being stopped. */
    atomic_bool has_windows;
    atomic_bool has_phases;
    atomic_bool disagreement_told;
};

/* One sensor update, as the phase fit needs it. */
struct reading {
    int64_t time_ns;
    float power_w;
    float window_s; /* The part of the period that it is believed to see. */
    float period_s;
    float timing_s; /* 0 if both ends of the window are known exactly. */
};

enum { READING_CAPACITY = 1024, TRIED_SAMPLES = 64 };

/* The counter beside the curve, over the time in which both were working. */
struct comparison {
    double counter_j;
    double curve_j;
    bool made;
    bool disagrees;
};

enum track_state {
    TRACK_NEW,
    TRACK_LIVE,
    TRACK_DOWN,   /* Lost, frozen, failing or asleep; tried again now and then. */
    TRACK_ABSENT, /* No source answers. */
    TRACK_DONE,
};

enum buffer_verdict { BUFFER_UNKNOWN, BUFFER_FINE, BUFFER_REPEATS };

struct track {
    const struct port *port;
    struct run *run;
    char label[112]; /* For messages. */

    _Atomic enum track_state state;
    _Atomic enum source source;
    _Atomic int64_t horizon_ns;    /* Where the curve ends. */
    _Atomic int64_t busy_since_ns; /* 0 unless a poll is under way. */
    atomic_bool estimate;
    atomic_bool fault_told;
    atomic_bool began; /* Some source has answered. */
    atomic_bool aside; /* It can be in no total. */

    /* Never held across a sensor call. */
    pthread_mutex_t lock;
    struct curve curve;
    struct curve memory; /* No points unless the channel has memory power. */
    struct reading *readings;
    uint64_t reading_count; /* The newest READING_CAPACITY are kept. */
    uint64_t samples;
    struct comparison comparison;
    double debt_j;       /* The counter's corrections that the curve has yet to take in. */
    double explained_j2; /* The curve's variance that the counter has made good. */
    double floor_w;      /* The lowest and highest readings so far. */
    double ceiling_w;
    bool sealed; /* The figures are final, though a stalled poll may yet return. */
    /* The latest stretch of the curve that turned out to rest on a frozen reading. */
    int64_t stale_from_ns, stale_until_ns;

    /* The rest belongs to whoever polls. */
    int64_t due_ns;
    int64_t failing_since_ns;
    int64_t memory_due_ns;
    int64_t retry_ns; /* When to try the better sources again; or 0. */
    bool hurrying;
    bool buffer_refused;
    double frozen_w; /* While frozen, the value that it shows. */

    struct {
        double power_w; /* The latest reading; NaN before the first. */
        struct variety variety;
        double inflation; /* How much the counter shows the variance to be understated. */
    } trace;

    struct {
        struct cadence cadence;
        double value_w;
        int64_t cost_ns;
        int run_length; /* How many updates in a row changed the value, when it last changed. */
        bool fresh;     /* No update has been traced yet. */
    } polled;

    struct {
        int64_t began_ns;
        int64_t time_ns; /* Of the latest sample. */
        uint64_t count;
    } sampled;

    struct {
        struct counter_trial trial;
        struct trial_sample samples[TRIED_SAMPLES]; /* Those that the curve has yet to take. */
        size_t sample_count;
        uint64_t seen_ticks; /* At the latest read. */
        bool trusted;
        bool stepped;
        int failures;
    } tried;

    struct {
        enum buffer_verdict verdict;
        int64_t offset_ns; /* Monotonic less wall-clock time. */
        int64_t newest_ns;
        int64_t change_ns;
        int64_t spacing_ns;
        int64_t compared_ns;
        double value_w;
        int changes;
        int agreements;
        int strikes;
    } buffer;

    struct {
        bool valid;
        bool seeking; /* Polling closely to find an update. */
        bool placed;  /* `time_ns` is a known update time. */
        uint64_t ticks;
        uint64_t fell_from; /* Its value before a reset, until it is there again; or 0. */
        int64_t read_ns;
        int64_t time_ns;  /* The time that `ticks` speaks of. */
        int64_t found_ns; /* The first update that was seen while seeking; or 0. */
        int64_t due_ns;
        double curve_j; /* What the curve would hold at that time if it matched. */
        double variance_j2;
        double timing_j;
        int64_t suspect_ns; /* When the sensor began to look frozen; or 0. */
        uint64_t suspect_ticks;
        int64_t cleared_ns; /* When it last proved not to be. */
    } counter;

    /* Sums over an unbroken chain of counter reads, in which only the two ends' timing matters. */
    struct {
        double first_timing_j;
        double difference_j; /* The counter less the readings. */
        double variance_j2;
        double taken_j;
        double left_j2; /* The variance that remains. */
    } level;
};

bool track_init(struct track *track, const struct port *port, struct run *run, int64_t origin_ns);
void track_free(struct track *track);

/* Does what is due, and returns when it next wants to be called; NEVER when it is done. */
int64_t track_poll(struct track *track);

/* A sensor call has not returned for so long that nobody should wait for it. */
bool track_stalled(struct track *track, int64_t now_ns);

/* No more will be learnt about the time up to `time_ns`. */
bool track_passed(struct track *track, int64_t time_ns, int64_t now_ns);

/* Gives the channel's one warning about faults. `what` follows the channel's name. */
void track_warn(struct track *track, const char *code, const char *what, const char *fix);
void track_warn_stalled(struct track *track);

/* The powers between which the device can be, seen or not. The caller holds the lock. */
void track_range_w(const struct track *track, double *floor_w, double *ceiling_w);

#endif
