/*
 * Window: planned, then open, then ended. A sync runs Python and so lets other threads in, which
 * is why the state moves on before it, and why the C window is released only with the object.
 */
#include "core.h"

enum state { PLANNED, BEGINNING, OPEN, ENDED };

struct window {
    PyObject base;
    struct window_plan plan;
    struct run *run;
    struct meter *meter;    /* Until it ends; but only until it begins, after begin(). */
    PyObject *begun;        /* After begin(): the meter's dict, in which it is until it ends. */
    joules_window *handle;  /* NULL if it came too late for the meter, or in a forked child. */
    int64_t given_start_ns; /* After begin(); or 0. */
    PyObject *aborted;      /* The last figures of a step that an exception cut short. */
    enum state state;
};

bool units_parse(PyObject *value, double *units)
{
    if (value == Py_None) {
        *units = NAN;
        return true;
    }
    *units = PyFloat_AsDouble(value);
    if (isfinite(*units) && *units >= 0)
        return true;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "units must be finite and not negative, not %R", value);
    return false;
}

PyObject *window_new(struct meter *meter, const struct window_plan *plan)
{
    struct window *self = (struct window *)PyType_GenericAlloc(meter->window_type, 0);
    if (!self)
        return NULL;
    self->plan = *plan;
    Py_XINCREF(plan->name);
    Py_XINCREF(plan->unit);
    Py_INCREF(plan->sync);
    self->run = (struct run *)new_ref(meter->run);
    self->meter = (struct meter *)new_ref(meter);
    return &self->base;
}

static PyObject *refuse_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(keywords))
{
    return PyErr_Format(PyExc_TypeError, "windows come from Meter.window() and Meter.step()");
}

static int window_traverse(struct window *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&self->base));
    Py_VISIT(self->meter);
    return 0;
}

static void window_dealloc(struct window *self)
{
    PyObject_GC_UnTrack(self);
    joules_window_release(self->handle);
    Py_XDECREF(self->plan.name);
    Py_XDECREF(self->plan.unit);
    Py_XDECREF(self->plan.sync);
    Py_XDECREF(self->begun);
    Py_XDECREF(self->aborted);
    Py_XDECREF((PyObject *)self->meter);
    Py_XDECREF((PyObject *)self->run);
    free_instance(&self->base);
}

static bool refuse(const char *message)
{
    PyErr_SetString(joules_exception, message);
    return false;
}

/* ---- Beginning and ending ---- */

static int begin_handle(struct window *self, const int64_t *at_ns)
{
    struct run *run = self->run;
    struct window_plan *plan = &self->plan;
    if (plan->name) {
        const char *name = PyBytes_AsString(plan->name);
        return at_ns ? joules_window_begin_at(run->meter, name, *at_ns, &self->handle)
                     : joules_window_begin(run->meter, name, &self->handle);
    }
    if (!plan->numbered)
        plan->number = run->next_step;
    plan->numbered = true;
    run->status = 0;
    run->next_step = plan->number + (plan->number < INT64_MAX);
    return at_ns ? joules_step_begin_at(run->meter, plan->number, 1, *at_ns, &self->handle)
                 : joules_step_begin(run->meter, plan->number, &self->handle);
}

/* A window that the meter's end has closed takes no unit, and needs none. */
static bool apply_unit(struct window *self, PyObject *unit)
{
    if (!self->handle || joules_window_set_unit(self->handle, PyBytes_AsString(unit)) == 0 ||
        self->run->stopped)
        return true;
    return raise_error(JOULES_EINVAL, "a meter takes at most 255 different units");
}

/* `at_ns` is NULL for now. */
static bool begin(struct window *self, const int64_t *at_ns)
{
    if (self->state != PLANNED)
        return refuse("a window is used once; ask the meter for another");
    self->state = BEGINNING;

    bool ok = at_ns || sync_drain(self->run, self->plan.sync);
    if (ok) {
        int error = begin_handle(self, at_ns);
        ok = !error || run_excuses(self->run, error);
    }
    if (ok && self->plan.device)
        joules_window_set_device(self->handle, (size_t)self->plan.device - 1);
    if (ok && self->plan.unit && !(ok = apply_unit(self, self->plan.unit))) {
        joules_window_release(self->handle);
        self->handle = NULL;
    }
    if (ok && !isnan(self->plan.units))
        joules_window_set_units(self->handle, self->plan.units);
    self->state = ok ? OPEN : PLANNED;
    return ok;
}

/* Lets go of whatever only an open window needs. */
static void detach(struct window *self)
{
    self->state = ENDED;
    if (self->begun && PyDict_Contains(self->begun, &self->base) > 0)
        PyDict_DelItem(self->begun, &self->base);
    Py_CLEAR(self->begun);
    Py_CLEAR(self->meter);
}

/* The window ends even if the wait raises. */
static PyObject *end(struct window *self, PyObject *sync, const int64_t *at_ns)
{
    if (self->state < OPEN)
        return PyErr_Format(joules_exception, "the window has not begun");
    if (self->state == ENDED)
        return new_ref(Py_None);

    bool ok = sync_drain(self->run, sync);
    if (at_ns)
        joules_window_end_at(self->handle, *at_ns);
    else
        joules_window_end(self->handle);
    if (self->run->timer.set_ns && !self->plan.name)
        step_tally_add(&self->run->tally, at_ns ? *at_ns : joules_now_ns(), self->plan.units);
    detach(self);
    return ok ? new_ref(Py_None) : NULL;
}

static PyObject *window_enter(struct window *self, PyObject *Py_UNUSED(args))
{
    bool begun_already = self->state == OPEN && self->begun;
    return begun_already || begin(self, NULL) ? new_ref(self) : NULL;
}

/* Part of a step would pass for a cheap one, so only its own result has its figures. */
static PyObject *abort_step(struct window *self, PyObject *exception)
{
    joules_result *results = run_new_results(self->run);
    if (results) {
        int error = joules_window_peek(self->handle, results, results + 1);
        for (size_t i = 0; i <= joules_meter_device_count(self->run->meter); i++)
            results[i].complete = false;
        self->aborted = run_take_results(self->run, results, error);
    }
    PyErr_Clear(); /* The program's own exception matters more. */
    joules_window_cancel(self->handle);
    detach(self);
    return PyObject_CallMethod(&self->run->base, "note_exception", "(O)", exception);
}

static PyObject *window_exit(struct window *self, PyObject *const *args, Py_ssize_t count)
{
    if (count < 2 || args[0] == Py_None)
        return end(self, self->plan.sync, NULL);
    /* A generator is closed where it yielded, with its work done. */
    if (!self->plan.name && self->state == OPEN && self->handle && !self->run->stopped &&
        args[0] != PyExc_GeneratorExit)
        return abort_step(self, args[1]);
    /* After an exception the GPU may be broken or stuck, and a wait would hide the cause. */
    return end(self, Py_None, NULL);
}

static PyObject *window_begin(struct window *self, PyObject *at)
{
    int64_t at_ns = at == Py_None ? joules_now_ns() : PyLong_AsLongLong(at);
    if (PyErr_Occurred() || !begin(self, at == Py_None ? NULL : &at_ns))
        return NULL;

    self->given_start_ns = at_ns;
    /* The meter holds the window from here on. Were that mutual, neither would be dropped. */
    self->begun = new_ref(self->meter->begun);
    int failed = PyDict_SetItem(self->begun, &self->base, Py_None);
    Py_CLEAR(self->meter);
    return failed ? NULL : new_ref(Py_None);
}

static PyObject *window_end(struct window *self, PyObject *at)
{
    if (at == Py_None)
        return end(self, self->plan.sync, NULL);
    int64_t at_ns = PyLong_AsLongLong(at);
    if (PyErr_Occurred())
        return NULL;
    if (self->state != OPEN || at_ns >= self->given_start_ns)
        return end(self, Py_None, &at_ns);
    joules_window_cancel(self->handle);
    detach(self);
    return PyErr_Format(PyExc_ValueError, "the window ends before it begins, so it was cancelled; "
                                          "check the order of the two `at` times");
}

static PyObject *window_cancel(struct window *self, PyObject *Py_UNUSED(args))
{
    if (self->state < OPEN)
        return PyErr_Format(joules_exception, "the window has not begun");
    joules_window_cancel(self->handle);
    detach(self);
    return new_ref(Py_None);
}

static PyObject *window_copy(struct window *self, PyObject *Py_UNUSED(args))
{
    if (self->state != PLANNED)
        return PyErr_Format(joules_exception, "a window that has begun cannot be a decorator");
    return window_new(self->meter, &self->plan);
}

/* ---- Figures ---- */

static bool has_figures(struct window *self)
{
    if (run_is_inherited(self->run))
        return raise_error(JOULES_EFORKED, NULL);
    if (self->state < OPEN)
        return refuse("the window has not begun");
    return self->handle || refuse("the meter was closed before the window began");
}

joules_window *window_handle(PyObject *window)
{
    struct window *self = (struct window *)window;
    return has_figures(self) ? self->handle : NULL;
}

static PyObject *window_peek(struct window *self, PyObject *Py_UNUSED(args))
{
    if (self->aborted)
        return new_ref(self->aborted);
    joules_result *results = has_figures(self) ? run_new_results(self->run) : NULL;
    if (!results)
        return NULL;
    /* Keeps the GIL, which is what stops another thread from setting the units meanwhile. */
    int error = joules_window_peek(self->handle, results, results + 1);
    return run_take_results(self->run, results, error);
}

static PyObject *window_plain(struct window *self, PyObject *Py_UNUSED(args))
{
    joules_result *results = has_figures(self) ? run_new_results(self->run) : NULL;
    return results ? run_take_results(self->run, results,
                                      joules_window_plain(self->handle, results, results + 1))
                   : NULL;
}

static PyObject *window_finish(struct window *self, PyObject *positions)
{
    if (!self->handle && !has_figures(self))
        return NULL;
    joules_window_end(self->handle);
    detach(self);
    return glance(self->run, self->handle, positions);
}

static PyObject *window_wait(struct window *self, PyObject *timeout)
{
    int64_t timeout_ns = PyLong_AsLongLong(timeout);
    if (PyErr_Occurred() || !has_figures(self))
        return NULL;
    if (self->aborted)
        return new_ref(Py_True);
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_window_wait(self->handle, timeout_ns, NULL, NULL);
    PyEval_RestoreThread(thread);
    if (error && error != JOULES_ETIMEDOUT)
        return raise_error(error, NULL);
    return PyBool_FromLong(!error);
}

static PyObject *window_set_metric(struct window *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"name", "value", NULL};
    const char *name;
    double value;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "sd:set_metric", names, &name, &value))
        return NULL;
    if (self->state != OPEN)
        return PyErr_Format(joules_exception, "metrics can be set only while the window is open");

    int error = joules_window_set_metric(self->handle, name, value);
    if (!error || self->run->stopped || run_is_inherited(self->run))
        return new_ref(Py_None);
    const char *limits = "a window holds at most 256 metrics, with names of up to 1024 bytes";
    return raise_error(error, error == JOULES_EINVAL ? limits : NULL);
}

/* ---- Attributes ---- */

static PyObject *get_units(struct window *self, void *Py_UNUSED(closure))
{
    return isnan(self->plan.units) ? new_ref(Py_None) : PyFloat_FromDouble(self->plan.units);
}

static int set_units(struct window *self, PyObject *value, void *Py_UNUSED(closure))
{
    double units;
    if (!value || value == Py_None) {
        PyErr_SetString(PyExc_TypeError, "units must be a number");
        return -1;
    }
    if (!units_parse(value, &units))
        return -1;
    if (self->state == ENDED) {
        refuse("units cannot be set once the window has ended");
        return -1;
    }
    self->plan.units = units;
    joules_window_set_units(self->handle, units);
    return 0;
}

static PyObject *get_unit(struct window *self, void *Py_UNUSED(closure))
{
    PyObject *unit = self->plan.unit;
    return unit ? PyUnicode_FromString(PyBytes_AsString(unit))
                : PyObject_GetAttrString(&self->run->base, "unit");
}

static int set_unit(struct window *self, PyObject *value, void *Py_UNUSED(closure))
{
    PyObject *unit = unit_encode(value ? value : Py_None);
    bool ok = unit &&
              (self->state != ENDED || refuse("unit cannot be set once the window has ended")) &&
              apply_unit(self, unit);
    Py_XDECREF(ok ? self->plan.unit : unit);
    if (ok)
        self->plan.unit = unit;
    return ok ? 0 : -1;
}

static PyObject *get_name(struct window *self, void *Py_UNUSED(closure))
{
    PyObject *name = self->plan.name;
    return name ? PyUnicode_FromString(PyBytes_AsString(name)) : new_ref(Py_None);
}

static PyObject *get_number(struct window *self, void *Py_UNUSED(closure))
{
    return self->plan.numbered ? PyLong_FromLongLong(self->plan.number) : new_ref(Py_None);
}

static PyObject *get_run(struct window *self, void *Py_UNUSED(closure))
{
    return new_ref(self->run);
}

static PyObject *get_aborted(struct window *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->aborted != NULL);
}

static PyGetSetDef attributes[] = {
    {"name", (getter)get_name, NULL, "The window's name; None for a step."},
    {"n", (getter)get_number, NULL, "The step's number; None for a named window."},
    {"units", (getter)get_units, (setter)set_units,
     "The work done, such as tokens. It can be set until the window ends."},
    {"unit", (getter)get_unit, (setter)set_unit,
     "What the units count, such as 'token'. It can be set until the window ends."},
    {"_run", (getter)get_run},
    {"_aborted", (getter)get_aborted},
    {0},
};

static PyMethodDef methods[] = {
    {"__enter__", (PyCFunction)window_enter, METH_NOARGS},
    {"__exit__", (PyCFunction)(void (*)(void))window_exit, METH_FASTCALL},
    {"cancel", (PyCFunction)window_cancel, METH_NOARGS,
     "cancel($self, /)\n--\n\nDrops an open window: it reaches neither the record nor the phases."},
    {"set_metric", (PyCFunction)(void (*)(void))window_set_metric, METH_VARARGS | METH_KEYWORDS,
     "set_metric($self, /, name, value)\n--\n\n"
     "Adds a figure such as the loss to the open window's row in the record."},
    {"_begin", (PyCFunction)window_begin, METH_O},
    {"_end", (PyCFunction)window_end, METH_O},
    {"_copy", (PyCFunction)window_copy, METH_NOARGS},
    {"_peek", (PyCFunction)window_peek, METH_NOARGS},
    {"_plain", (PyCFunction)window_plain, METH_NOARGS},
    {"_finish", (PyCFunction)window_finish, METH_O},
    {"_wait", (PyCFunction)window_wait, METH_O},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_new},  {Py_tp_dealloc, window_dealloc}, {Py_tp_traverse, window_traverse},
    {Py_tp_methods, methods}, {Py_tp_getset, attributes},      {0},
};

PyType_Spec window_spec = {"joules._core.Window", sizeof(struct window), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
