/*
 * joules._core: the C API as classes that the package's Python classes extend or wrap.
 *
 *   Run     owns the C meter, and frees it when the last object that reads from it has gone.
 *   Meter   makes windows, and stops the run when it is dropped.
 *   Window  holds its Run for life, but its Meter only until it ends. So a kept result never keeps
 *           the sampler going.
 *   Request likewise.
 *
 * Whatever a training loop calls for each window is here; the rest is Python. The GIL guards every
 * field.
 */
#ifndef JOULES_PYTHON_CORE_H
#define JOULES_PYTHON_CORE_H

#include <Python.h>

#include "joules.h"
#include "trial/step_tally.h"

/* Python 3.9 implements this calling convention, and every later stable ABI includes it. */
#ifndef METH_FASTCALL
#define METH_FASTCALL 0x0080
#endif

enum { RECENT_NAMES = 31 };

struct run {
    PyObject base;
    joules_meter *meter;
    pid_t pid;
    int64_t next_step;
    int status; /* Of a failure, for the record; or 0. A new step shows that it was overcome. */
    bool stopped;
    struct step_tally tally;
    struct span_timer timer; /* A tuner's. Until one has set it, steps are not tallied. */
};

struct meter {
    PyObject base;
    struct run *run;
    PyTypeObject *window_type, *request_type;
    PyObject *sync;  /* The default for its windows. */
    PyObject *begun; /* A dict whose keys are the windows that begin() has left open. */
    struct recent_name {
        PyObject *text, *encoded;
    } recent[RECENT_NAMES]; /* By address: a loop passes the same few string objects. */
};

/* What a window is before it begins. The references are borrowed, except inside a window. */
struct window_plan {
    PyObject *name; /* UTF-8 bytes; NULL for a step. */
    PyObject *unit; /* Likewise; NULL for the meter's. */
    PyObject *sync;
    double units;
    int64_t number;
    int device; /* Its place among the meter's, plus 1; or 0 for all. */
    bool numbered;
};

extern PyType_Spec run_spec, meter_spec, window_spec, request_spec, collector_spec, machine_spec;
extern PyType_Spec limit_search_spec;
extern PyObject *run_type, *window_type, *request_type, *joules_exception;

/* Raises the exception that suits a joules_error, and returns NULL. `message` may be NULL. */
PyObject *raise_error(int error, const char *message);

/* The last step of a tp_dealloc. */
void free_instance(PyObject *self);

/* Whether this process is a fork of the one that opened the run. Costs a system call. */
bool run_is_inherited(const struct run *run);
/* Returns once the record is finished, whichever thread finishes it. Releases the GIL. */
void run_stop(struct run *run);
/*
 * For a window or request that could not begin. One that comes after close() lets its code run,
 * since another thread may have done the closing. False if it raised.
 */
bool run_excuses(struct run *run, int error);
/* Room for the total followed by each device; the caller frees it with PyMem_Free(). */
joules_result *run_new_results(const struct run *run);
/* The results as a list of tuples, or else the exception for `error`. Frees `results`. */
PyObject *run_take_results(const struct run *run, joules_result *results, int error);

PyObject *window_new(struct meter *meter, const struct window_plan *plan);
/* The C window, if it can have figures; else NULL, having raised. */
joules_window *window_handle(PyObject *window);
/* A unit's name as UTF-8 bytes; NULL if it raised. */
PyObject *unit_encode(PyObject *unit);
/* None is NaN. False if it raised. */
bool units_parse(PyObject *value, double *units);

/* `model` is UTF-8 bytes or NULL, and the rest are the caller's arguments or None. */
PyObject *request_new(struct meter *meter, PyObject *id, PyObject *prompt_tokens,
                      PyObject *cached_tokens, PyObject *model);

PyObject *run_trials(PyObject *module, PyObject *args);
PyObject *begin_span(PyObject *module, PyObject *args);
/* None until the span is over; or an empty tuple once no step has ended for the given seconds. */
PyObject *poll_span(PyObject *module, PyObject *args);

/*
 * An ended window's (duration_s, {key: energy_j}, complete, reached) as they stand, for the devices
 * in the dict {key: position}. `reached` is false if a device has had no reading since it began.
 */
PyObject *glance(const struct run *run, joules_window *window, PyObject *positions);

bool sync_init(void);
/* Waits for the work queued on the GPUs, as `sync` says. False if it raised. */
bool sync_drain(struct run *run, PyObject *sync);
PyObject *sync_watch(PyObject *module, PyObject *args);

/* Py_NewRef() is newer than our ABI, and the Py_RETURN_NONE of 3.12's headers skips the count. */
static inline PyObject *new_ref(void *object)
{
    Py_XINCREF((PyObject *)object);
    return object;
}

#endif
