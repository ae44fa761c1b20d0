/* Run: opens the C meter, and hands its figures to Python as plain tuples and dicts. */
#include "convert.h"

#include "api/session.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

bool run_is_inherited(const struct run *run)
{
    return getpid() != run->pid;
}

void run_stop(struct run *run)
{
    if (run->status && !run->stopped)
        joules_meter_set_outcome(run->meter, run->status, NAN);
    run->stopped = true;
    PyThreadState *thread = PyEval_SaveThread();
    joules_meter_stop(run->meter);
    PyEval_RestoreThread(thread);
}

bool run_excuses(struct run *run, int error)
{
    if (error != JOULES_ESTOPPED && error != JOULES_EFORKED)
        return raise_error(error, NULL);
    PyObject *done = PyObject_CallMethod(&run->base, "warn_closed", NULL);
    Py_XDECREF(done);
    return done;
}

static bool set_command(joules_config *config, PyObject *command)
{
    Py_ssize_t count = PyTuple_Size(command);
    const char **argv = PyMem_Malloc((count + 1) * sizeof *argv);
    if (!argv)
        return PyErr_NoMemory();

    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        argv[i] = PyBytes_AsString(PyTuple_GetItem(command, i));
        ok = argv[i];
    }
    argv[count] = NULL;
    int error = ok ? joules_config_set_command(config, argv) : 0;
    PyMem_Free((void *)argv);
    if (error)
        return raise_error(error, NULL);
    return ok;
}

static bool open_meter(struct run *run, const joules_config *config)
{
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_open(config, &run->meter);
    PyEval_RestoreThread(thread);
    if (error)
        return raise_error(error, joules_last_error());
    run->pid = getpid();
    return true;
}

static PyObject *run_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *options, *command;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &options, &PyTuple_Type, &command))
        return NULL;
    joules_config *config;
    if (joules_config_new(&config))
        return PyErr_NoMemory();
    config_keep_rows(config);

    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !(set_options(config, options) && set_command(config, command) &&
                  open_meter((struct run *)self, config)))
        Py_CLEAR(self);
    joules_config_free(config);
    return self;
}

static void run_dealloc(struct run *self)
{
    PyThreadState *thread = PyEval_SaveThread();
    joules_meter_close(self->meter);
    PyEval_RestoreThread(thread);
    free_instance(&self->base);
}

/* ---- Conversions ---- */

joules_result *run_new_results(const struct run *run)
{
    joules_result *results =
        PyMem_Malloc((1 + joules_meter_device_count(run->meter)) * sizeof *results);
    if (!results)
        PyErr_NoMemory();
    return results;
}

PyObject *run_take_results(const struct run *run, joules_result *results, int error)
{
    PyObject *list = error ? raise_error(error, NULL) : PyList_New(0);
    for (size_t i = 0; list && i <= joules_meter_device_count(run->meter); i++) {
        const joules_result *r = &results[i];
        append(&list,
               Py_BuildValue("NNdNNNNdOO", figure(r->energy_j), figure(r->error_j), r->duration_s,
                             figure(r->avg_power_w), figure(r->peak_power_w), figure(r->units),
                             figure(r->energy_per_unit_j), (double)r->start_ns / 1e9,
                             flag(r->settled), flag(r->complete)));
    }
    PyMem_Free(results);
    return list;
}

/* The last fields of a Phase and of a Summary. */
static PyObject *mean_row(const joules_mean *m)
{
    return Py_BuildValue("NNNNzz", figure(m->units), text(m->unit), figure(m->energy_per_unit_j),
                         figure(m->error_per_unit_j), m->cause, joules_cause_text(m->cause));
}

/* ---- Methods ---- */

static PyObject *stop(struct run *self, PyObject *Py_UNUSED(args))
{
    run_stop(self);
    return new_ref(Py_None);
}

static PyObject *set_status(struct run *self, PyObject *args)
{
    return PyArg_ParseTuple(args, "i", &self->status) ? new_ref(Py_None) : NULL;
}

static PyObject *keep_fresh(struct run *self, PyObject *Py_UNUSED(args))
{
    joules_meter_keep_fresh(self->meter);
    return new_ref(Py_None);
}

static PyObject *reached_ns(struct run *self, PyObject *position)
{
    size_t device = PyLong_AsSize_t(position);
    if (PyErr_Occurred())
        return NULL;
    return PyLong_FromLongLong(joules_meter_reached_ns(self->meter, device));
}

static PyObject *inherited(struct run *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(run_is_inherited(self));
}

static PyObject *stopped(struct run *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(self->stopped);
}

static PyObject *read_devices(struct run *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < joules_meter_device_count(self->meter); i++) {
        const joules_device *d = joules_meter_device(self->meter, i);
        append(&list, Py_BuildValue("siNNsNsNOOOOO", joules_kind_name(d->kind), d->index,
                                    text(d->name), text(d->id), d->sensor, text(d->driver_version),
                                    joules_meter_source(self->meter, i), figure(d->power_limit_w),
                                    flag(d->in_total), flag(d->inside), flag(d->shared),
                                    flag(d->estimate), flag(d->modelled)));
    }
    return list;
}

static PyObject *read_notices(struct run *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    const joules_notice *notice;
    for (size_t i = 0; list && (notice = joules_meter_notice(self->meter, i)); i++)
        append(&list, notice_row(notice));
    return list;
}

/* For each device, a process of another job that has computed there; or 0. */
static PyObject *read_other_pids(struct run *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < joules_meter_device_count(self->meter); i++) {
        joules_interference seen = {0};
        joules_meter_interference(self->meter, i, &seen);
        append(&list, PyLong_FromLong(seen.other_pid));
    }
    return list;
}

static PyObject *wait_until(struct run *self, PyObject *args)
{
    long long time_ns, timeout_ns;
    if (!PyArg_ParseTuple(args, "LL", &time_ns, &timeout_ns))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_wait(self->meter, time_ns, timeout_ns);
    PyEval_RestoreThread(thread);
    if (error && error != JOULES_ETIMEDOUT)
        return raise_error(error, NULL);
    return PyBool_FromLong(!error);
}

static PyObject *read_energy(struct run *self, PyObject *args)
{
    long long start_ns, end_ns;
    if (!PyArg_ParseTuple(args, "LL", &start_ns, &end_ns))
        return NULL;
    joules_result *results = run_new_results(self);
    if (!results)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_energy(self->meter, start_ns, end_ns, results, results + 1);
    PyEval_RestoreThread(thread);
    return run_take_results(self, results, error);
}

static PyObject *read_summary(struct run *self, PyObject *Py_UNUSED(args))
{
    joules_result *results = run_new_results(self);
    if (!results)
        return NULL;
    joules_summary s = {0};
    joules_mean mean = {0};
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_summary(self->meter, &s, results + 1);
    if (!error)
        error = joules_meter_mean(self->meter, NULL, &mean);
    PyEval_RestoreThread(thread);

    results[0] = s.total;
    PyObject *list = run_take_results(self, results, error);
    if (!list)
        return NULL;
    return Py_BuildValue("N(KKNNNNN)(NNN)N", list, (unsigned long long)s.samples,
                         (unsigned long long)s.steps, figure(s.step_energy_j),
                         figure(s.outside_energy_j), text(s.scope), text(s.run_id),
                         file_name(s.output_path), figure(mean.sum_error_j),
                         figure(s.mean_step_energy_j), figure(mean.error_j), mean_row(&mean));
}

static PyObject *read_footprint(struct run *self, PyObject *Py_UNUSED(args))
{
    joules_footprint f;
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_footprint(self->meter, &f);
    PyEval_RestoreThread(thread);
    if (error)
        return raise_error(error, NULL);
    return Py_BuildValue("NNNNNNNNNNNN", figure(f.co2e_g), figure(f.electricity_cost),
                         figure(f.rental_cost), figure(f.intensity_g_per_kwh), text(f.region),
                         text(f.source), f.year ? PyLong_FromLong(f.year) : new_ref(Py_None),
                         text(f.basis), figure(f.pue), figure(f.price_kwh),
                         figure(f.price_gpu_hour), text(f.currency));
}

static PyObject *read_serving(struct run *self, PyObject *Py_UNUSED(args))
{
    joules_serving s;
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_meter_serving(self->meter, &s);
    PyEval_RestoreThread(thread);
    if (error)
        return raise_error(error, NULL);
    return Py_BuildValue("KKNNNNNNNNNNNOO", (unsigned long long)s.requests,
                         (unsigned long long)s.unfollowed_requests, whole(s.prompt_tokens),
                         whole(s.output_tokens), figure(s.energy_j), figure(s.error_j),
                         figure(s.energy_per_prompt_token_j), figure(s.error_per_prompt_token_j),
                         figure(s.energy_per_output_token_j), figure(s.error_per_output_token_j),
                         figure(s.idle_power_w), figure(s.idle_energy_j),
                         figure(s.unexplained_energy_j), flag(s.fitted), flag(s.complete));
}

/* Other threads may add names meanwhile, so it asks until all of them fit. */
static int copy_phases(joules_meter *meter, joules_phase **phases, size_t *count)
{
    for (size_t capacity = 64;; capacity = 2 * *count) {
        free(*phases);
        *phases = malloc(capacity * sizeof **phases);
        if (!*phases)
            return JOULES_ENOMEM;
        int error = joules_meter_phases(meter, *phases, capacity, count);
        if (error || *count <= capacity)
            return error;
    }
}

static PyObject *read_phases(struct run *self, PyObject *Py_UNUSED(args))
{
    joules_phase *phases = NULL;
    size_t count = 0;
    PyThreadState *thread = PyEval_SaveThread();
    int error = copy_phases(self->meter, &phases, &count);
    joules_mean *means = calloc(count + 1, sizeof *means);
    if (!means)
        error = JOULES_ENOMEM;
    for (size_t i = 0; !error && i < count; i++)
        error = joules_meter_mean(self->meter, phases[i].name, &means[i]);
    PyEval_RestoreThread(thread);

    PyObject *list = error ? raise_error(error, NULL) : PyList_New(0);
    for (size_t i = 0; !error && list && i < count; i++) {
        const joules_phase *p = &phases[i];
        /* A fit may have come between the two calls, and the verdict must match its cause. */
        append(&list, Py_BuildValue("s(KdNNOO)N", p->name, (unsigned long long)p->count,
                                    p->duration_s, figure(p->energy_j), figure(p->error_j),
                                    flag(!means[i].cause), flag(p->complete), mean_row(&means[i])));
    }
    free(means);
    free(phases);
    return list;
}

static PyObject *read_timeline(struct run *self, PyObject *args)
{
    Py_ssize_t device;
    int domain;
    long long start_ns, end_ns;
    if (!PyArg_ParseTuple(args, "niLL", &device, &domain, &start_ns, &end_ns))
        return NULL;
    joules_power_point *points = NULL;
    size_t count = 0;
    PyThreadState *thread = PyEval_SaveThread();
    int error =
        joules_meter_timeline(self->meter, device, domain, start_ns, end_ns, &points, &count);
    PyEval_RestoreThread(thread);
    if (error)
        return raise_error(error, NULL);

    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        append(&list,
               Py_BuildValue("dN", (double)points[i].time_ns / 1e9, figure(points[i].power_w)));
    free(points);
    return list;
}

static PyObject *read_telemetry(struct run *self, PyObject *args)
{
    Py_ssize_t device;
    if (!PyArg_ParseTuple(args, "n", &device))
        return NULL;
    joules_telemetry *telemetry;
    int error = joules_meter_telemetry(self->meter, device, &telemetry);
    if (error == JOULES_ENODATA)
        return new_ref(Py_None);
    return error ? raise_error(error, NULL) : telemetry_row(telemetry);
}

static PyObject *read_record(struct run *self, PyObject *Py_UNUSED(args))
{
    struct session_record record = session_record(self->meter);
    return Py_BuildValue("sNL", record.id, file_name(record.path), (long long)record.written_ns);
}

static PyObject *write_unrecorded(struct run *self, PyObject *args)
{
    int fd;
    if (!PyArg_ParseTuple(args, "i", &fd))
        return NULL;
    if (run_is_inherited(self))
        return raise_error(JOULES_EFORKED, NULL);
    PyThreadState *thread = PyEval_SaveThread();
    int error = session_write_unrecorded(self->meter, fd);
    PyEval_RestoreThread(thread);
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : new_ref(Py_None);
}

static PyObject *mark_tuned(struct run *self, PyObject *Py_UNUSED(args))
{
    session_mark_tuned(self->meter);
    return new_ref(Py_None);
}

static PyMethodDef methods[] = {
    {"stop", (PyCFunction)stop, METH_NOARGS},
    {"set_status", (PyCFunction)set_status, METH_VARARGS},
    {"mark_tuned", (PyCFunction)mark_tuned, METH_NOARGS},
    {"stopped", (PyCFunction)stopped, METH_NOARGS},
    {"inherited", (PyCFunction)inherited, METH_NOARGS},
    {"keep_fresh", (PyCFunction)keep_fresh, METH_NOARGS},
    {"reached_ns", (PyCFunction)reached_ns, METH_O},
    {"wait_until", (PyCFunction)wait_until, METH_VARARGS},
    {"read_devices", (PyCFunction)read_devices, METH_NOARGS},
    {"read_notices", (PyCFunction)read_notices, METH_NOARGS},
    {"read_other_pids", (PyCFunction)read_other_pids, METH_NOARGS},
    {"read_energy", (PyCFunction)read_energy, METH_VARARGS},
    {"read_summary", (PyCFunction)read_summary, METH_NOARGS},
    {"read_footprint", (PyCFunction)read_footprint, METH_NOARGS},
    {"read_serving", (PyCFunction)read_serving, METH_NOARGS},
    {"read_phases", (PyCFunction)read_phases, METH_NOARGS},
    {"read_timeline", (PyCFunction)read_timeline, METH_VARARGS},
    {"read_telemetry", (PyCFunction)read_telemetry, METH_VARARGS},
    {"read_record", (PyCFunction)read_record, METH_NOARGS},
    {"write_unrecorded", (PyCFunction)write_unrecorded, METH_VARARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, run_new},
    {Py_tp_dealloc, run_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec run_spec = {"joules._core.Run", sizeof(struct run), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
