/* Meter: checks the arguments of window() and step(), and stops the run when it is dropped. */
#include "core.h"

#include <string.h>

enum { MAX_NAME_BYTES = 1024, MAX_UNIT_BYTES = 64 };

/* The arguments of window() and step(). Those from UNIT on are keyword-only. */
enum { FIRST, UNITS, SYNC, UNIT, DEVICE, ARGUMENTS };

static int meter_init(struct meter *self, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *run, *sync;
    PyTypeObject *type;
    if (!PyArg_ParseTuple(args, "O!O!O", run_type, &run, &PyType_Type, &type, &sync))
        return -1;
    if (self->run || !PyType_IsSubtype(type, (PyTypeObject *)window_type)) {
        PyErr_SetString(PyExc_TypeError, "a meter is set up once, with a subclass of Window");
        return -1;
    }
    self->begun = PyDict_New();
    if (!self->begun)
        return -1;
    self->run = (struct run *)new_ref(run);
    self->window_type = (PyTypeObject *)new_ref(type);
    self->sync = new_ref(sync);
    return 0;
}

/* Not in __del__, where Python would swallow a Ctrl-C that came during the wait. */
static void meter_dealloc(struct meter *self)
{
    if (self->run) {
        run_stop(self->run);
        PyDict_Clear(self->begun);
    }
    for (size_t i = 0; i < RECENT_NAMES; i++) {
        Py_XDECREF(self->recent[i].text);
        Py_XDECREF(self->recent[i].encoded);
    }
    Py_XDECREF(self->begun);
    Py_XDECREF(self->sync);
    Py_XDECREF((PyObject *)self->window_type);
    Py_XDECREF((PyObject *)self->run);
    free_instance(&self->base);
}

/* Checked now, not on entry, so that a decorator with a bad name fails where it is written. */
static PyObject *encode(const char *what, PyObject *name, int max_bytes)
{
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "%s must be a string, not %R", what, name);
    PyObject *encoded = PyUnicode_AsUTF8String(name);
    char *bytes;
    Py_ssize_t length;
    if (!encoded || PyBytes_AsStringAndSize(encoded, &bytes, &length) < 0)
        return NULL;
    if (length == 0 || length > max_bytes || strlen(bytes) != (size_t)length) {
        Py_DECREF(encoded);
        return PyErr_Format(PyExc_ValueError, "%s must have 1 to %d bytes, and no NUL", what,
                            max_bytes);
    }
    return encoded;
}

PyObject *unit_encode(PyObject *unit)
{
    return encode("unit", unit, MAX_UNIT_BYTES);
}

static bool choose_device(struct meter *self, struct window_plan *plan, PyObject *device)
{
    PyObject *position = PyObject_CallMethod(&self->run->base, "position_in_total", "(O)", device);
    if (!position)
        return false;
    plan->device = 1 + (int)PyLong_AsLong(position);
    Py_DECREF(position);
    return true;
}

/* Completes a plan from the arguments that windows and steps share. Ellipsis is the default. */
static PyObject *make(struct meter *self, struct window_plan *plan, PyObject *values[ARGUMENTS])
{
    if (!self->run)
        return PyErr_Format(joules_exception, "Meter.__init__() has not been called");
    if (!units_parse(values[UNITS], &plan->units) ||
        (values[DEVICE] != Py_None && !choose_device(self, plan, values[DEVICE])) ||
        (values[UNIT] != Py_None && !(plan->unit = unit_encode(values[UNIT]))))
        return NULL;

    PyObject *sync = values[SYNC];
    if (sync == Py_Ellipsis)
        plan->sync = new_ref(self->sync);
    else if (sync == Py_None)
        plan->sync = new_ref(sync);
    else
        plan->sync = PyObject_CallMethod(&self->run->base, "check_sync", "(O)", sync);

    PyObject *window = plan->sync ? window_new(self, plan) : NULL;
    Py_XDECREF(plan->sync);
    Py_XDECREF(plan->unit);
    return window;
}

static PyObject *recall_name(struct meter *self, PyObject *name)
{
    struct recent_name *recent = &self->recent[(uintptr_t)name % RECENT_NAMES];
    if (recent->text == name)
        return new_ref(recent->encoded);

    PyObject *encoded = encode("a window's name", name, MAX_NAME_BYTES);
    if (encoded && PyUnicode_CheckExact(name)) { /* Freeing a subclass could run any code. */
        Py_XDECREF(recent->text);
        Py_XDECREF(recent->encoded);
        *recent = (struct recent_name){new_ref(name), new_ref(encoded)};
    }
    return encoded;
}

/*
 * Overwrites the defaults in `values` with the arguments of `function(first, ...)`.
 * PyArg_ParseTupleAndKeywords() would take as long as the rest of a window.
 */
static bool unpack(const char *function, const char *first, PyObject *const *args, Py_ssize_t count,
                   PyObject *keywords, PyObject *values[ARGUMENTS])
{
    const char *names[ARGUMENTS] = {first, "units", "sync", "unit", "device"};
    if (count > UNIT)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most 3 positional arguments", function);
    for (Py_ssize_t i = 0; i < count; i++)
        values[i] = args[i];

    for (Py_ssize_t k = 0; keywords && k < Py_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        Py_ssize_t i = count;
        while (i < ARGUMENTS && PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            i++;
        if (i == ARGUMENTS)
            return PyErr_Format(PyExc_TypeError, "%s() got an unknown or repeated argument %R",
                                function, keyword);
        values[i] = args[count + k];
    }
    return true;
}

static PyObject *meter_window(struct meter *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    PyObject *values[ARGUMENTS] = {NULL, Py_None, Py_Ellipsis, Py_None, Py_None};
    if (!unpack("window", "name", args, count, keywords, values))
        return NULL;
    if (!values[FIRST])
        return PyErr_Format(PyExc_TypeError, "window() needs a name");

    struct window_plan plan = {.name = recall_name(self, values[FIRST])};
    if (!plan.name)
        return NULL;
    PyObject *window = make(self, &plan, values);
    Py_DECREF(plan.name);
    return window;
}

static PyObject *meter_step(struct meter *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords)
{
    PyObject *values[ARGUMENTS] = {Py_None, Py_None, Py_Ellipsis, Py_None, Py_None};
    if (!unpack("step", "n", args, count, keywords, values))
        return NULL;

    struct window_plan plan = {.numbered = values[FIRST] != Py_None};
    if (plan.numbered) {
        /* Python 3.9 would otherwise truncate a float. */
        PyObject *index = PyNumber_Index(values[FIRST]);
        if (!index)
            return NULL;
        plan.number = PyLong_AsLongLong(index);
        Py_DECREF(index);
        if (plan.number == -1 && PyErr_Occurred())
            return NULL;
    }
    return make(self, &plan, values);
}

static PyObject *meter_drain(struct meter *self, PyObject *Py_UNUSED(args))
{
    return !self->run || sync_drain(self->run, self->sync) ? new_ref(Py_None) : NULL;
}

static PyObject *meter_begun(struct meter *self, PyObject *Py_UNUSED(args))
{
    return self->begun ? new_ref(self->begun) : PyDict_New();
}

static PyMethodDef methods[] = {
    {"window", (PyCFunction)(void (*)(void))meter_window, METH_FASTCALL | METH_KEYWORDS,
     "window($self, /, name, units=None, sync=..., *, unit=None, device=None)\n--\n\n"
     "A named span of time, for a `with` statement or as a decorator.\n\n"
     "`units` is the work that it does, and `unit` their name, such as 'token'. `unit` and\n"
     "`sync` override the meter's. With `device`, it measures that one alone."},
    {"step", (PyCFunction)(void (*)(void))meter_step, METH_FASTCALL | METH_KEYWORDS,
     "step($self, /, n=None, units=None, sync=..., *, unit=None, device=None)\n--\n\n"
     "A numbered window. Without `n` it follows the previous step, starting from 0."},
    {"_drain", (PyCFunction)meter_drain, METH_NOARGS},
    {"_begun", (PyCFunction)meter_begun, METH_NOARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, meter_init},
    {Py_tp_dealloc, meter_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec meter_spec = {"joules._core.Meter", sizeof(struct meter), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
