/*
 * What the command needs of meters, machines and configs beyond joules.h. Their structs are hidden
 * from it, as they are from any other program.
 */
#ifndef JOULES_API_SESSION_H
#define JOULES_API_SESSION_H

#include "base/notices.h"
#include "base/os.h"
#include "record/row_style.h"

struct channel;
struct hardware;
struct rates;

/* ---- Configs ---- */

/* The settings that commands read. The pointers last until the config is changed. */
struct config_view {
    const char *run_id; /* Or NULL. */
    bool has_output;
    bool has_requirement; /* The `require` option was given. */
    bool has_gpus;        /* So was `gpus`, even as "all". */
    bool has_run_units;
    int64_t interval_ns;
    long command_nodes;
    char *const *labels; /* Keys and values in turn. */
    size_t label_count;
    const struct rates *rates;
    double idle_w; /* 0 unless it was given. */
};

struct config_view config_view(const joules_config *config);

/* Also lists the GPUs that this process can read, but may not compute on. */
void config_set_onlooker(joules_config *config);

/* Without an output, the meter keeps its first rows for session_write_unrecorded(). */
void config_keep_rows(joules_config *config);

/* The job is this process and its descendants, so the GPUs are shared only with others. */
void config_set_job_pid(joules_config *config, pid_t pid);

/* How many nodes the measured command runs on. */
void config_set_command_nodes(joules_config *config, long count);

void config_set_row_style(joules_config *config, struct row_style style);

/*
 * Unless it is NULL, `claim` is asked about each channel, and false leaves that to another process.
 * `part` numbers the meters with which a rank takes devices over later, and is 0 for its first.
 */
void config_set_claim(joules_config *config, bool (*claim)(void *, const struct channel *),
                      void *context, unsigned part);

/*
 * `settled` is told of each request as it settles, on the ledger's thread or the one that stops the
 * meter. It must not wait. `model` may be NULL.
 */
void config_set_request_hook(joules_config *config,
                             void (*settled)(void *, const char *model, const joules_share *),
                             void *context);

/* ---- Meters and machines ---- */

/* The meter's own clock. Unlike joules_now_ns(), these follow a test's virtual clock. */
int64_t session_now_ns(const joules_meter *meter);
int64_t session_wall_ns(const joules_meter *meter, int64_t time_ns);

/* As wakeup_wait(), on that clock. */
void session_wait(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns);

/* Marks the total as incomplete, for a run that misses what it was meant to measure. */
void session_mark_incomplete(joules_meter *meter);

/* Has the record say that a tuner lowered the power limit during the run. */
void session_mark_tuned(joules_meter *meter);

/* For a step that has not ended: its start and its end may have been up to this much earlier. */
void session_set_delays(joules_window *step, int64_t start_delay_ns, int64_t end_delay_ns);

/* The total includes a device whose figures are its maker's model. */
bool session_is_modelled(const joules_meter *meter);

/* Adding the device to the total and to the GPUs would count some energy twice. */
bool session_overlaps(const joules_meter *meter, size_t device);

/* How long ago a time must be for every device's curve to have passed it. */
int64_t session_lag_ns(const joules_meter *meter);

/* The list that joules_meter_notice() reads. */
struct notices *session_notices(joules_meter *meter);

/*
 * Adds a notice for each device that sees only a part of the time, and has no counter to rely on.
 */
void session_note_part_time(joules_meter *meter);

/* For a meter that has an output, or keeps rows. The texts last as long as the meter. */
struct session_record {
    const char *id;     /* The `session` of its rows. */
    const char *path;   /* NULL if its rows are kept in memory. */
    int64_t written_ns; /* Every window that had settled by this time has its row. */
};

struct session_record session_record(joules_meter *meter);

/*
 * Writes what no file has of the record so far: the closing rows and, if the meter keeps its rows,
 * all that comes before them. The run goes on unchanged. Returns 0 or an errno value.
 */
int session_write_unrecorded(joules_meter *meter, int fd);

const struct hardware *session_hardware(const joules_meter *meter);
const struct hardware *machine_hardware(const joules_machine *machine);

#endif
