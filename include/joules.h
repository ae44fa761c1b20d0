/*
 * joules: the energy of GPU and CPU workloads. This header is the API's reference.
 *
 * A meter samples the machine's sensors on threads of its own and builds, for each device, one
 * curve of energy against time. A window is two timestamps. It gets its energy once the sensors
 * have passed its end ("settled"): the curve's, corrected where the sensor blurs edges that repeat.
 *
 * Rules for every call, unless it says otherwise:
 *   - It returns 0 or a negative joules_error, and gives results through pointers.
 *   - It is safe from any thread, and never prints, exits or touches signal handlers.
 *   - A figure that was not measured is NaN, never 0.
 *   - Times are nanoseconds on the clock of joules_now_ns().
 *   - Structs that the caller allocates never change. Those that the library owns may gain
 *     members at their end, so never copy or allocate one.
 *   - In the child of a fork(), the parent's meters are inert: windows can be opened, closed and
 *     released to no effect, and calls that give figures fail with JOULES_EFORKED.
 */
#ifndef JOULES_H
#define JOULES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JOULES_VERSION "0.1.0"

#ifndef JOULES_API
#define JOULES_API __attribute__((visibility("default")))
#endif

/* ---- Basics ---- */

#define JOULES_ERRORS(X)                                                                           \
    X(JOULES_EINVAL, -1, "invalid argument")                                                       \
    X(JOULES_ENOMEM, -2, "out of memory or threads")                                               \
    X(JOULES_ENODEV, -3, "no such device")                                                         \
    X(JOULES_ENODATA, -4, "the device does not report this")                                       \
    X(JOULES_EIO, -5, "the record cannot be written")                                              \
    X(JOULES_ETIMEDOUT, -6, "the sensors have not reached that time yet")                          \
    X(JOULES_ESTOPPED, -7, "the meter has stopped")                                                \
    X(JOULES_ECANCELED, -8, "the window was cancelled")                                            \
    X(JOULES_EOPEN, -9, "the window is still open")                                                \
    X(JOULES_EFORKED, -10, "the meter belongs to the parent of this forked process")               \
    X(JOULES_ENOTSUP, -11, "the device does not support this")                                     \
    X(JOULES_EPERM, -12, "no permission")                                                          \
    X(JOULES_ERANGE, -13, "the value is out of the device's range")                                \
    X(JOULES_ELOST, -14, "the device is gone")                                                     \
    X(JOULES_EDRIVER, -15, "the driver failed")

#define JOULES_ERROR_VALUE(name, value, text) name = (value),
typedef enum joules_error { JOULES_ERRORS(JOULES_ERROR_VALUE) } joules_error;
#undef JOULES_ERROR_VALUE

/** A timeout that never expires. A stalled sensor still ends the wait, as an incomplete result. */
#define JOULES_FOREVER INT64_MAX

/** The version of the library that is loaded. */
JOULES_API const char *joules_version(void);

/** A short text for an error code. */
JOULES_API const char *joules_strerror(int error);

/**
 * Cause and fix of this thread's last failure in joules_meter_open(), or in a joules_config_,
 * joules_machine_ or joules_control_ call.
 */
JOULES_API const char *joules_last_error(void);

/**
 * The meter's clock: CLOCK_MONOTONIC, or on macOS CLOCK_UPTIME_RAW. It is also Python's
 * time.monotonic_ns(), on macOS from Python 3.10.
 */
JOULES_API int64_t joules_now_ns(void);

/* ---- Settings ---- */

/** Settings for a meter. Not safe to share between threads while it is being changed. */
typedef struct joules_config joules_config;

JOULES_API int joules_config_new(joules_config **config);
JOULES_API void joules_config_free(joules_config *config);

/**
 * Sets one option from text, which is copied. Fails with JOULES_EINVAL.
 *
 *   gpus      "all" (default), "none", or a list of numbers and UUID prefixes such as "0,2".
 *             Numbers are the framework's, after CUDA_VISIBLE_DEVICES.
 *   numbering "framework" (default), or "physical": the driver's own numbers, whatever the
 *             visibility variables say. Only the first back end that has GPUs then keeps them.
 *   sensor    The only back end to open, such as "nvml". Default: all.
 *   scope     What totals cover: "all", or a list of "gpu", "cpu", "dram"; or "platform" alone.
 *             Default: the GPUs if there are any, else everything that does not overlap.
 *   require   A list of kinds. Opening fails unless each is measured.
 *   source    What drives a GPU's curve: "auto" (default), "buffer", "instant", "counter" or
 *             "average".
 *   output    A JSON Lines record to append to. %p is the process, %j the job, %h the host, %r the
 *             rank and %% a percent sign. Missing directories are created.
 *   readings  "on" (default) keeps the raw readings in the record, so that it can be analysed
 *             again. "off" leaves them out, as buffer_count does.
 *   per_node  "on" marks the record as its node's, in a job whose other ranks there write none.
 *   interval  Time between the record's sample rows and between rounds of telemetry, such as
 *             "250ms". Default "1s".
 *   telemetry What each round reads, for the record and joules_meter_telemetry(): "none"
 *             (default), "all", or a list of "load" (utilisation, memory and temperature),
 *             "throttle", "limit", "clocks" and "processes". The first round and the first sample
 *             row are then at the start. Rounds are at least 50 ms apart.
 *   all_devices   "on" also lists devices that report no power, for their telemetry.
 *   interference  "on" looks for throttling and other jobs, for joules_meter_interference().
 *                 "within" is the same, for a process that may already be using a GPU.
 *                 "throttle" looks for throttling alone.
 *   max_samples   The most sample rows to write.
 *   buffer_count  Keeps only this many of the run's newest rows, and rewrites the file each time.
 *   dump_interval Rows between writes. Default: 1, or about a second's worth with buffer_count.
 *   history   How long curves keep every reading, from "10s" to "24h". Default "5m". Older
 *             history is thinned, to about 1/64 of its age between points.
 *   unit      What the units of windows count, such as "token", unless a window says otherwise.
 *   step_units    The units of each step, unless a window says otherwise.
 *   run_units     In their place, the units of the whole run.
 *   idle_w    The idle power of the devices in the total, in place of that which is seen.
 *   memory_power  "on" also samples the GPUs' memory power, for joules_meter_timeline().
 *   label     "KEY=VALUE", for the record. May be repeated; a key's last value wins.
 *   run_id    Default: the id that a launcher gives all its ranks, else 12 random hex digits.
 *
 * For joules_meter_footprint(). None has a default.
 *   region    A country ("DE"), US state ("US-CA"), cloud region ("us-east-1") or "world", whose
 *             yearly carbon intensity is used.
 *   intensity In its place: gCO2e/kWh, or an hourly CSV file of them, which is read now.
 *   pue       The facility's power usage effectiveness, from 1 to 10.
 *   price_kwh, price_gpu_hour  Such as "0.12", "$0.12" or "0.30EUR".
 */
JOULES_API int joules_config_set(joules_config *config, const char *key, const char *value);

/** Names the measured command in the record. `argv` ends with NULL. Its copy has no secrets. */
JOULES_API int joules_config_set_command(joules_config *config, const char *const *argv);

/* ---- Meters ---- */

typedef struct joules_meter joules_meter;

/**
 * Finds the sensors and starts measuring. `config` may be NULL, and may be freed afterwards.
 * A machine with no sensor is not an error: every energy is then NaN, and the notices say why.
 * A driver that makes no progress for 10 s is given up.
 * @return 0, JOULES_ENODEV (an unknown GPU, a missing source, or `require` not met), JOULES_EINVAL
 * (an `intensity` table that lacks this hour), JOULES_EIO or JOULES_ENOMEM; see
 * joules_last_error().
 */
JOULES_API int joules_meter_open(const joules_config *config, joules_meter **meter);

/**
 * Tells the meter how a measured command ended; call it before joules_meter_stop(). Where no
 * sensor measured anything, `cpu_time_s` (unless NaN) yields the summary's estimate.
 */
JOULES_API void joules_meter_set_outcome(joules_meter *meter, int exit_code, double cpu_time_s);

/**
 * Ends the run now, ends the windows still open, waits for the sensors to pass that moment (about
 * one sensor period; 1.5 s at most, or 4.5 s on a Mac) and finishes the record. Figures stay
 * readable until joules_meter_close(). A second call does nothing.
 */
JOULES_API void joules_meter_stop(joules_meter *meter);

/**
 * Stops the meter if need be and frees it. NULL is harmless. No other thread may be using the
 * meter, and afterwards its windows may only be released.
 */
JOULES_API void joules_meter_close(joules_meter *meter);

/**
 * Goes on in whatever file now has the record's name, as after logrotate has moved it. A new file
 * begins with session_start. Does nothing without a record.
 * @return 0, or JOULES_EIO with a warning; the old file then stays in use.
 */
JOULES_API int joules_meter_reopen(joules_meter *meter);

/* ---- Devices and notices ---- */

typedef enum joules_kind {
    JOULES_KIND_GPU,
    JOULES_KIND_CPU,
    JOULES_KIND_DRAM,
    JOULES_KIND_PLATFORM, /* Includes the other kinds, so it is never added to them. */
    JOULES_KIND_NPU,      /* A neural engine. */
    JOULES_KIND_OTHER,    /* A rail that feeds several kinds, or a part that is none of them. */
} joules_kind;

/** "gpu", "cpu", "dram", "platform", "npu" or "other"; NULL past the last kind. */
JOULES_API const char *joules_kind_name(joules_kind kind);

/** One measured channel. Owned by the meter. */
typedef struct joules_device {
    const char *id;     /* Stable identity: a GPU's UUID, or a zone such as "package-0/dram". */
    const char *name;   /* For people. */
    const char *sensor; /* The back end, such as "nvml", "amdgpu" or "rapl". */
    const char *driver_version; /* Empty if unknown. */
    joules_kind kind;
    int index;            /* Its number among its kind; for a GPU, the framework's. */
    double power_limit_w; /* NaN if unknown. */
    bool inside;          /* A part of another channel, so never added to a total. */
    bool shared;          /* Other jobs may own slices of it (MIG); the figure is the board's. */
    bool estimate;        /* The driver's guess rather than a measurement; never in a total. */
    bool in_total;
    int physical_index;      /* The driver's own number, whatever the visibility variables say. */
    const char *pci_address; /* Such as "0000:3b:00.0"; empty if it has none. */
    uint64_t aliases; /* Bit N: GPU `index` + N is a die or partition behind this same meter. */
    bool modelled;    /* The maker's model, as on a Mac. A total that includes it is an estimate. */
} joules_device;

/** The number of devices, fixed while the meter is open. */
JOULES_API size_t joules_meter_device_count(const joules_meter *meter);

/** NULL if `device` is out of range. */
JOULES_API const joules_device *joules_meter_device(const joules_meter *meter, size_t device);

/** What drives the device's curve now: "buffer", "instant", "counter", "average" or "none". */
JOULES_API const char *joules_meter_source(joules_meter *meter, size_t device);

/** Something that the user should know. Owned by the meter. */
typedef struct joules_notice {
    const char *sensor;  /* The back end, or "meter" or "record". */
    const char *code;    /* One word for programs, such as "absent", "masked", "denied", "lost". */
    const char *message; /* The cause. */
    const char *fix;     /* What to do about it; may be empty. */
    bool warning;        /* False if it only explains why some sensor is not in use. */
} joules_notice;

/** The notices in the order in which they arose; NULL past the last so far. */
JOULES_API const joules_notice *joules_meter_notice(joules_meter *meter, size_t index);

/* ---- Telemetry ---- */

/** Why a device's clocks are below their highest. */
#define JOULES_THROTTLES(X)                                                                        \
    X(JOULES_THROTTLE_IDLE, 0, "idle")                                                             \
    X(JOULES_THROTTLE_APPLICATION_CLOCKS, 1, "application_clocks")                                 \
    X(JOULES_THROTTLE_POWER_CAP, 2, "power_cap")                                                   \
    X(JOULES_THROTTLE_HARDWARE_SLOWDOWN, 3, "hardware_slowdown")                                   \
    X(JOULES_THROTTLE_SYNC_BOOST, 4, "sync_boost")                                                 \
    X(JOULES_THROTTLE_SOFTWARE_THERMAL, 5, "software_thermal")                                     \
    X(JOULES_THROTTLE_HARDWARE_THERMAL, 6, "hardware_thermal")                                     \
    X(JOULES_THROTTLE_POWER_BRAKE, 7, "power_brake")                                               \
    X(JOULES_THROTTLE_DISPLAY_CLOCK, 8, "display_clock")

#define JOULES_THROTTLE_VALUE(name, bit, text) name = 1 << (bit),
enum {
    JOULES_THROTTLES(JOULES_THROTTLE_VALUE)
    /* Those in which power or heat holds work back, rather than a setting. */
    JOULES_THROTTLE_LIMITING = JOULES_THROTTLE_POWER_CAP | JOULES_THROTTLE_HARDWARE_SLOWDOWN |
                               JOULES_THROTTLE_SOFTWARE_THERMAL | JOULES_THROTTLE_HARDWARE_THERMAL |
                               JOULES_THROTTLE_POWER_BRAKE
};
#undef JOULES_THROTTLE_VALUE

/** The name of one reason; NULL for any other value. */
JOULES_API const char *joules_throttle_name(unsigned reason);

/** A process that has a device open. This struct never changes. */
typedef struct joules_process {
    int pid;       /* In a container, old drivers give the host's number. */
    bool graphics; /* It only draws. */
    double memory_bytes;
    char name[256]; /* Any bytes; empty if unknown. Of another user's, only the program's name. */
} joules_process;

/** A device's state. What the device lacks, or the `telemetry` option leaves out, is NaN. */
typedef struct joules_telemetry {
    int64_t time_ns;
    double utilization_pct;
    double memory_utilization_pct;
    double memory_total_bytes;
    double memory_free_bytes;
    double memory_used_bytes; /* With what the driver reserves. */
    double temperature_c;
    double graphics_clock_mhz;
    double memory_clock_mhz;
    double power_limit_w;
    unsigned throttle_reasons;
    bool has_throttle_reasons;
    bool has_processes;
    bool lost;
    size_t process_count;
    const joules_process *processes;
} joules_telemetry;

/**
 * The latest round of telemetry. Makes no driver call. The caller frees *telemetry, processes and
 * all, with free().
 * @return 0, JOULES_ENODEV, JOULES_ENOMEM, or JOULES_ENODATA if there is no recent round.
 */
JOULES_API int joules_meter_telemetry(joules_meter *meter, size_t device,
                                      joules_telemetry **telemetry);

/** What may have affected the run so far. Checks come up to 5 s apart, and can miss an event. */
typedef struct joules_interference {
    unsigned throttle_reasons; /* The limiting ones that were seen. */
    int other_pid; /* A process that computed there and is not this one or its offspring; or 0. */
} joules_interference;

/** @return 0, JOULES_ENODEV, or JOULES_ENODATA if the device is not being checked. */
JOULES_API int joules_meter_interference(joules_meter *meter, size_t device,
                                         joules_interference *seen);

/* ---- Results ---- */

/** The energy of a span of time, for one device or for the total. */
typedef struct joules_result {
    double energy_j;
    double error_j; /* 95% bound from timing and sampling. The sensor's gain error is extra. */
    double duration_s;
    double avg_power_w;       /* Over the time in which each device was measured. */
    double peak_power_w;      /* The highest reading, never below the average. */
    double units;             /* NaN unless given. */
    double energy_per_unit_j; /* NaN unless units were given. */
    int64_t start_ns;
    bool settled;  /* False if the end is extrapolated because a sensor is behind. */
    bool complete; /* False if energy is missing because a device was lost or had a gap. */
} joules_result;

/*
 * In the calls below, `total` covers the devices that are `in_total`, and `devices` is an array of
 * joules_meter_device_count() results. Either may be NULL.
 */

/**
 * Waits until the sensors have passed `time_ns`, and every window that ended by then is counted in
 * the summary and the phases.
 * @return 0 or JOULES_ETIMEDOUT.
 */
JOULES_API int joules_meter_wait(joules_meter *meter, int64_t time_ns, int64_t timeout_ns);

/** The time up to which figures are settled. Unlike a wait, this never hurries the sampler. */
JOULES_API int64_t joules_meter_settled_ns(joules_meter *meter);

/** The time of a device's latest reading, past which a peek extrapolates; or INT64_MIN. */
JOULES_API int64_t joules_meter_reached_ns(joules_meter *meter, size_t device);

/**
 * From now on, takes each reading as soon as it exists. Without this, that happens only for a
 * second after a peek or a wait, and the first peek after a pause can be half a second behind.
 */
JOULES_API void joules_meter_keep_fresh(joules_meter *meter);

/**
 * The plain curve's energy between two times, clipped to the run so far. A span that reaches
 * outside the run is not `complete`. Never waits.
 * @return 0, or JOULES_EINVAL if the end is before the start or the span lies outside the run.
 */
JOULES_API int joules_meter_energy(joules_meter *meter, int64_t start_ns, int64_t end_ns,
                                   joules_result *total, joules_result *devices);

/** The run as a whole. The texts are owned by the meter. */
typedef struct joules_summary {
    joules_result total;
    const char *run_id;
    const char *scope;          /* What the total covers, such as "gpu" or "cpu,dram"; or "". */
    const char *output_path;    /* The record, with its escapes expanded; or NULL. */
    const char *estimate_model; /* NULL unless there is an estimate, or the total is one. */
    double estimated_energy_j;  /* Never part of the total. */
    double step_energy_j;       /* Inside settled steps; time where they overlap counts once. */
    double mean_step_energy_j;  /* That energy over the steps, leaving out incomplete ones. */
    double outside_energy_j;    /* The total less the steps. */
    uint64_t step_windows;      /* Settled step windows. */
    uint64_t steps;             /* The steps that they stand for: the sum of their gaps. */
    uint64_t summed_windows;    /* Windows that came too fast to be kept one by one. */
    uint64_t samples;           /* Readings of the most often read device in the total. */
} joules_summary;

/** The run so far, or the whole run once stopped. Never waits for a sensor. */
JOULES_API int joules_meter_summary(joules_meter *meter, joules_summary *summary,
                                    joules_result *devices);

/**
 * The carbon and cost of the run's total: of the measured devices only, times the PUE. What lacks
 * its setting is NaN or NULL. The texts are owned by the meter.
 */
typedef struct joules_footprint {
    double co2e_g;
    double electricity_cost;
    double rental_cost;      /* The meter's GPUs, for the run's duration. */
    double estimated_co2e_g; /* Of the summary's estimate, if nothing was measured. */
    double estimated_electricity_cost;
    double intensity_g_per_kwh; /* For a table, its mean over the run's energy. */
    double pue;
    double price_kwh;
    double price_gpu_hour;
    const char *region;
    const char *source; /* Of the intensity. Quote it, the year and the basis with the figure. */
    const char *basis;  /* "life-cycle" or "direct"; NULL if not stated. */
    const char *currency;
    int year; /* 0 if not stated. */
} joules_footprint;

/**
 * For the run so far. Never waits for a sensor. A run that outlasts its table has no carbon figure,
 * and gets a warning.
 */
JOULES_API int joules_meter_footprint(joules_meter *meter, joules_footprint *footprint);

/** All the windows of one name. Time in which several of them overlap counts once. */
typedef struct joules_phase {
    const char *name; /* Owned by the meter. */
    uint64_t count;
    double duration_s;
    double energy_j;
    double error_j;
    int64_t start_ns; /* Of its first window. */
    bool separable;   /* False if the readings cannot tell it from its neighbours. */
    bool fitted;      /* False if the energy is the plain curve's, without the phase fit. */
    bool complete;    /* False if energy is missing from any of its windows. */
} joules_phase;

/**
 * The phases of the windows settled so far, in order of their start. Stores at most `capacity`, and
 * the number that exist in *count. Never waits for a sensor.
 */
JOULES_API int joules_meter_phases(joules_meter *meter, joules_phase *phases, size_t capacity,
                                   size_t *count);

/** What one step, one window of a name, or one unit of their work took. Overlap counts once. */
typedef struct joules_mean {
    uint64_t count;     /* The steps or windows whose energy is complete. */
    double energy_j;    /* Their mean. */
    double error_j;     /* Its bound. */
    double sum_error_j; /* The bound of the phase's energy, or of the summary's step_energy_j. */
    double units;       /* NaN if none were given, or they have different names. */
    const char *unit;   /* Their name, owned by the meter; or NULL. */
    double energy_per_unit_j;
    double error_per_unit_j;
    const char *cause; /* NULL if separable; else a code for joules_cause_text(). */
} joules_mean;

/**
 * The means of the settled windows of a name, or with NULL of the steps. With the `run_units`
 * option, the steps' figures for a unit are the whole run's. Never waits for a sensor.
 */
JOULES_API int joules_meter_mean(joules_meter *meter, const char *name, joules_mean *mean);

/**
 * Why a phase is not separable and what to do about it, as sentences; NULL for an unknown code. The
 * codes are "few", "in_step", "brief", "noisy", "crowded", "summed" and "unmeasured".
 */
JOULES_API const char *joules_cause_text(const char *cause);

typedef enum joules_domain {
    JOULES_DOMAIN_INSTANT, /* The curve's slope: the finest that the sensor gives. */
    JOULES_DOMAIN_AVERAGE, /* The curve's mean over the second before each point. */
    JOULES_DOMAIN_MEMORY,  /* A GPU's memory alone; needs the memory_power option. */
} joules_domain;

/** The power during the time from the point before up to `time_ns`. */
typedef struct joules_power_point {
    int64_t time_ns;
    double power_w; /* NaN in a gap. */
} joules_power_point;

/**
 * A device's power after `start_ns` and up to `end_ns`, oldest first. The caller frees *points
 * with free().
 * @return 0, JOULES_ENODEV, JOULES_ENOMEM, or JOULES_ENODATA if the device lacks the domain.
 */
JOULES_API int joules_meter_timeline(joules_meter *meter, size_t device, joules_domain domain,
                                     int64_t start_ns, int64_t end_ns, joules_power_point **points,
                                     size_t *count);

/* ---- Windows ---- */

/**
 * A span of time to measure. Windows may nest and overlap, and may be ended on another thread than
 * began them. Beginning and ending make no driver call and never wait for the sampler.
 *
 * Past 20,000 windows a second (after a burst of 32,768), the record holds sums by name instead of
 * single windows. Each window's own result is still available, for the length of the history.
 *
 * A failed begin stores NULL, and every call accepts NULL, so a loop need not check.
 */
typedef struct joules_window joules_window;

/**
 * Opens a window now. `name` is copied. The caller must joules_window_release() it.
 * @return 0, JOULES_EINVAL (no name, or over 1,024 bytes), JOULES_ESTOPPED or JOULES_ENOMEM.
 */
JOULES_API int joules_window_begin(joules_meter *meter, const char *name, joules_window **window);

/** Opens a step: a numbered window. */
JOULES_API int joules_step_begin(joules_meter *meter, int64_t number, joules_window **window);

/**
 * As above, from a given time, which is clipped to the run so far. If that is before the run, or
 * longer ago than the `history`, the window is not `complete`. `gap` is how many steps the window
 * stands for, 1 or more.
 */
JOULES_API int joules_window_begin_at(joules_meter *meter, const char *name, int64_t start_ns,
                                      joules_window **window);
JOULES_API int joules_step_begin_at(joules_meter *meter, int64_t number, uint64_t gap,
                                    int64_t start_ns, joules_window **window);

/** Says how much work (tokens, requests) an open window did. Call it from one thread at a time. */
JOULES_API int joules_window_set_units(joules_window *window, double units);

/**
 * Names those units, such as "token". `name` is copied.
 * @return 0, or JOULES_EINVAL unless it has 1 to 64 bytes and is among a meter's first 255.
 */
JOULES_API int joules_window_set_unit(joules_window *window, const char *name);

/**
 * Makes an open window one device's, as for a stage of a pipeline. Its total is then that device's,
 * and the other devices' energies are NaN. Call it straight after beginning the window.
 * @return 0, JOULES_EINVAL, or JOULES_ENODEV unless the device is `in_total`.
 */
JOULES_API int joules_window_set_device(joules_window *window, size_t device);

/** Adds a figure such as the loss to an open window's row in the record. One thread at a time. */
JOULES_API int joules_window_set_metric(joules_window *window, const char *name, double value);

/** Ends a window now. One that has ended or been cancelled stays as it is. */
JOULES_API void joules_window_end(joules_window *window);

/** Ends a window at a given time, or now if that is sooner. Before its start, it has no energy. */
JOULES_API void joules_window_end_at(joules_window *window, int64_t end_ns);

/** Drops an open window: it reaches neither the record nor the phases. */
JOULES_API void joules_window_cancel(joules_window *window);

/**
 * The window's figures as they stand; an open window's up to now. Never waits for a sensor.
 * @return 0 or JOULES_ECANCELED.
 */
JOULES_API int joules_window_peek(joules_window *window, joules_result *total,
                                  joules_result *devices);

/**
 * Waits until the window has settled, which takes about one sensor period.
 * @return 0, JOULES_ETIMEDOUT, JOULES_EOPEN or JOULES_ECANCELED.
 */
JOULES_API int joules_window_wait(joules_window *window, int64_t timeout_ns, joules_result *total,
                                  joules_result *devices);

/**
 * An ended window's figures from the plain curve alone. The fit improves as a run goes on, so this
 * is for windows that must all be measured alike, as trials must. Never waits for a sensor.
 * @return 0, JOULES_EOPEN or JOULES_ECANCELED.
 */
JOULES_API int joules_window_plain(joules_window *window, joules_result *total,
                                   joules_result *devices);

/** Gives up the handle. An ended window still settles and is recorded; an open one is cancelled. */
JOULES_API void joules_window_release(joules_window *window);

/* ---- Requests ---- */

/**
 * One request to a server that batches. Unlike windows, which each get all the energy of their
 * time, requests divide it. No sensor can see one request of a batch, so a share is a convention: a
 * request pays for its own tokens and for equal parts of its engine steps, at costs that are fitted
 * to the run, and the idle draw is kept apart. With too little variety for a fit, or without
 * counts, requests share by time.
 *
 * Every request of the measured devices must be given, or its energy goes to the others. Calls on
 * one request may come from any thread, one at a time, and never wait for the sampler. A failed
 * begin stores NULL, and every call accepts NULL. Release requests before closing their meter.
 */
typedef struct joules_request joules_request;

typedef enum joules_outcome {
    JOULES_REQUEST_OPEN,
    JOULES_REQUEST_DONE,
    JOULES_REQUEST_CANCELLED, /* The client left, or the meter stopped first. */
    JOULES_REQUEST_FAILED,
} joules_outcome;

/**
 * Opens a request now, as it arrives. `id` is copied, and may be NULL. The caller must
 * joules_request_release() it.
 * @return 0, JOULES_EINVAL (an id of over 1,024 bytes), JOULES_ESTOPPED or JOULES_ENOMEM.
 */
JOULES_API int joules_request_begin(joules_meter *meter, const char *id, joules_request **request);

/** Gives an open request its id or its model, each once. Either may be NULL. */
JOULES_API int joules_request_name(joules_request *request, const char *id, const char *model);

/** For `cached_tokens`, if the server does not say. The share's bound then allows for any. */
#define JOULES_UNKNOWN_TOKENS UINT64_MAX

/**
 * The length of an open request's prompt, and how much of that came from a cache. No later request
 * settles until this is known or the request has ended, so give it early if you can. A change after
 * the first token comes too late, and widens the bound.
 */
JOULES_API int joules_request_set_prompt(joules_request *request, uint64_t tokens,
                                         uint64_t cached_tokens);

/** Says that output tokens have come just now, or came at a time since the last did. */
JOULES_API void joules_request_tokens(joules_request *request, uint64_t count);
JOULES_API void joules_request_tokens_at(joules_request *request, uint64_t count, int64_t time_ns);

/** The server's own count of an open request's output, if tokens were not all given as they came.
 */
JOULES_API int joules_request_set_output(joules_request *request, uint64_t tokens);

/** Ends a request now. It keeps its energy whatever the outcome. */
JOULES_API void joules_request_end(joules_request *request, joules_outcome outcome);

/** A request's share. What is unknown is NaN. */
typedef struct joules_share {
    double energy_j;      /* Above idle; or with it, if the server has not been seen idle. */
    double error_j;       /* 95% bound, given the convention. */
    double idle_energy_j; /* The idle draw while it was open, in equal parts with the others. */
    double duration_s;
    double first_token_s; /* From its start. */
    double prompt_tokens;
    double cached_tokens;
    double output_tokens;
    double concurrency; /* The harmonic mean of the number of open requests, itself included. */
    int64_t start_ns;
    joules_outcome outcome;
    bool fitted; /* False if some of its time was shared with others by time alone. */
    bool complete;
} joules_share;

/**
 * Waits until an ended request has settled. That takes a few seconds, and lasts until the
 * requests that were open beside it have their next token and the length of their prompt, but for
 * no more than five minutes.
 * @return 0, JOULES_ETIMEDOUT, JOULES_EOPEN, or JOULES_ENODATA if it began while 65,536 others had
 * not settled, or just as the meter stopped.
 */
JOULES_API int joules_request_wait(joules_request *request, int64_t timeout_ns,
                                   joules_share *share);

/** Gives up the handle. A request that is still open is ended as cancelled. */
JOULES_API void joules_request_release(joules_request *request);

/** The settled requests together. Requests, idle and the unexplained rest add up to the total. */
typedef struct joules_serving {
    uint64_t requests;
    uint64_t unfollowed_requests; /* Others, that have no share. */
    double prompt_tokens;         /* NaN until some request has that count, */
    double output_tokens;         /* as is this. */
    double energy_j;              /* Above idle. */
    double error_j;
    /* These six are of the complete requests that have both counts. */
    double prompt_energy_j; /* The part that went into prompts; NaN without a fit. */
    double prompt_error_j;
    double energy_per_prompt_token_j; /* Cached tokens count too. */
    double error_per_prompt_token_j;
    double energy_per_output_token_j; /* Without a fit, it includes the prompts' energy. */
    double error_per_output_token_j;
    double idle_power_w;         /* NaN if the server has not been seen idle, */
    double idle_energy_j;        /* as is this, which is for the whole run. */
    double unexplained_energy_j; /* Other work, and requests that have not settled. */
    bool fitted;
    bool complete;
} joules_serving;

/** For the run so far, by the whole run's fit. Never waits for a sensor. */
JOULES_API int joules_meter_serving(joules_meter *meter, joules_serving *serving);

/* ---- Collecting results ---- */

/**
 * Holds ended windows until they have settled, for a loop that wants each one's final figures and
 * cannot wait. A meter may have many, and a window may be in several. Each is for one thread at a
 * time.
 */
typedef struct joules_collector joules_collector;

JOULES_API int joules_collector_new(joules_meter *meter, joules_collector **collector);

/** NULL is harmless. It is the only call allowed once the meter is closed. */
JOULES_API void joules_collector_free(joules_collector *collector);

/**
 * Adds a window that has ended. The caller's handle stays its own, and may be released at once.
 * @return 0, JOULES_EOPEN, JOULES_ECANCELED, JOULES_EINVAL (not this meter's) or JOULES_ENOMEM.
 */
JOULES_API int joules_collector_add(joules_collector *collector, joules_window *window, void *tag);

/**
 * Removes the window that was added first, if it has settled, and gives its tag (unless `tag` is
 * NULL) and its figures. With a timeout of 0 it neither waits nor hurries the sampler. Once the
 * meter has stopped, every window has settled.
 * @return 0, JOULES_ETIMEDOUT, or JOULES_ENODATA if the collector is empty.
 */
JOULES_API int joules_collector_take(joules_collector *collector, int64_t timeout_ns, void **tag,
                                     joules_result *total, joules_result *devices);

/** The windows not yet taken, and their tags from the oldest on; NULL past the last. */
JOULES_API size_t joules_collector_count(const joules_collector *collector);
JOULES_API void *joules_collector_tag(const joules_collector *collector, size_t index);

/* ---- Raw readings ---- */

/**
 * The machine's devices, read on the caller's thread, one driver call at a time. No meter is
 * needed. To measure a workload, use a meter: raw counters move in steps, are slow to read, and on
 * some boards lose energy at each read.
 *
 * Calls on a device may fail with JOULES_ENODEV, JOULES_ENOTSUP, JOULES_ELOST or JOULES_EDRIVER.
 * Unlike a meter's calls, they wait for as long as the driver takes.
 */
typedef struct joules_machine joules_machine;

/**
 * Finds the devices, and changes none. Of `config`, which may be NULL, only `gpus` is used.
 * @return 0, JOULES_ENODEV (an unknown GPU) or JOULES_ENOMEM.
 */
JOULES_API int joules_machine_open(const joules_config *config, joules_machine **machine);

/** Leaves settings as they are. NULL is harmless. No other thread may be using the machine. */
JOULES_API void joules_machine_close(joules_machine *machine);

JOULES_API size_t joules_machine_device_count(const joules_machine *machine);

/** NULL if `device` is out of range. `in_total` and `estimate` are a meter's findings, so false. */
JOULES_API const joules_device *joules_machine_device(const joules_machine *machine, size_t device);

/** Why devices are missing; NULL past the last. */
JOULES_API const joules_notice *joules_machine_notice(joules_machine *machine, size_t index);

#define JOULES_CAPABILITIES(X)                                                                     \
    X(JOULES_CAN_ENERGY, 0, "energy")                                                              \
    X(JOULES_CAN_INSTANT_POWER, 1, "instant_power")                                                \
    X(JOULES_CAN_AVERAGE_POWER, 2, "average_power")                                                \
    X(JOULES_CAN_MEMORY_POWER, 3, "memory_power")                                                  \
    X(JOULES_CAN_TEMPERATURE, 4, "temperature")                                                    \
    X(JOULES_CAN_POWER_LIMIT, 5, "power_limit")                                                    \
    X(JOULES_CAN_GRAPHICS_CLOCKS, 6, "graphics_clocks")                                            \
    X(JOULES_CAN_MEMORY_CLOCKS, 7, "memory_clocks")                                                \
    X(JOULES_CAN_PERSISTENCE, 8, "persistence_mode")

#define JOULES_CAPABILITY_VALUE(name, bit, text) name = 1 << (bit),
enum { JOULES_CAPABILITIES(JOULES_CAPABILITY_VALUE) };
#undef JOULES_CAPABILITY_VALUE

/**
 * Which JOULES_CAN_ things the device has, found by reading each once. Only an attempt shows
 * whether a control may also be set.
 */
JOULES_API int joules_machine_capabilities(joules_machine *machine, size_t device,
                                           unsigned *capabilities);

/**
 * The energy counter, from an arbitrary start. It never decreases: wraps and resets are corrected,
 * for which a counter that wraps is also read on a thread from its first use on. Where
 * counters are often wrong (AMD GPUs), the first call takes 0.1 to 0.6 s to check it against power.
 */
JOULES_API int joules_machine_energy(joules_machine *machine, size_t device, double *energy_j);

/** One power reading as the driver gives it. */
JOULES_API int joules_machine_power(joules_machine *machine, size_t device, joules_domain domain,
                                    double *power_w);

/** The instant or average power of the module that a GPU shares with a CPU, as in Grace Hopper. */
JOULES_API int joules_machine_module_power(joules_machine *machine, size_t device,
                                           joules_domain domain, double *power_w);

JOULES_API int joules_machine_temperature(joules_machine *machine, size_t device,
                                          double *temperature_c);

/** Every group of telemetry, read now. The caller frees *telemetry with free(). */
JOULES_API int joules_machine_telemetry(joules_machine *machine, size_t device,
                                        joules_telemetry **telemetry);

/* ---- Controls ---- */

/**
 * A setting of a device. Settings outlive the process and affect every user of the device.
 * Changing one needs root or the SYS_ADMIN capability, or a relay that allows it.
 */
typedef enum joules_control {
    JOULES_CONTROL_POWER_LIMIT,     /* Watts. */
    JOULES_CONTROL_GRAPHICS_CLOCKS, /* The MHz between which the clock is locked. */
    JOULES_CONTROL_MEMORY_CLOCKS,   /* Likewise. */
    JOULES_CONTROL_PERSISTENCE,     /* 1 keeps the driver loaded while idle; or 0. */
} joules_control;

/** A control's value. For those that are one number, `low` and `high` are equal. */
typedef struct joules_range {
    double low;
    double high;
} joules_range;

/**
 * The value in force. Drivers do not report a lock on the clocks, so for those this is the one set
 * through this machine, or JOULES_ENODATA if there is none.
 */
JOULES_API int joules_control_get(joules_machine *machine, size_t device, joules_control control,
                                  joules_range *value);

/** The lowest and highest value that may be set. */
JOULES_API int joules_control_range(joules_machine *machine, size_t device, joules_control control,
                                    joules_range *range);

/**
 * The clocks that the device supports, highest first; the caller frees *clocks_mhz with free().
 * Graphics clocks are those beside `memory_clock_mhz`, where 0 stands for the highest.
 */
JOULES_API int joules_control_clocks(joules_machine *machine, size_t device, joules_control control,
                                     double memory_clock_mhz, double **clocks_mhz, size_t *count);

/**
 * Changes a setting, unless it has that value already.
 * @return also JOULES_EPERM, JOULES_ERANGE, or JOULES_EINVAL (not a number, or `low` above `high`).
 */
JOULES_API int joules_control_set(joules_machine *machine, size_t device, joules_control control,
                                  joules_range value);

/** Back to the default power limit, unlocked clocks, or no persistence. */
JOULES_API int joules_control_reset(joules_machine *machine, size_t device, joules_control control);

/**
 * Sets a value, and stores what joules_control_restore() needs to undo that. If it fails, nothing
 * has changed, unless a relay made the change and its answer was lost.
 */
JOULES_API int joules_control_apply(joules_machine *machine, size_t device, joules_control control,
                                    joules_range value, joules_range *previous);
JOULES_API int joules_control_restore(joules_machine *machine, size_t device,
                                      joules_control control, joules_range previous);

#ifdef __cplusplus
}
#endif

#endif
