/* Meter: takes the arguments of window(), step() and request(), and stops the run when dropped. */
#include "convert.h"

enum { MAX_UNIT_BYTES = 64 };

/* The arguments of window() and step(). Those from UNIT on are keyword-only. */
enum { FIRST, UNITS, SYNC, UNIT, DEVICE, ARGUMENTS };
/* Those of request(), likewise from CACHED_TOKENS on. */
enum { ID, PROMPT_TOKENS, CACHED_TOKENS, MODEL };

struct parameters {
    const char *function;
    Py_ssize_t positional;
    const char *names[ARGUMENTS + 1]; /* They end with NULL. */
};

static int meter_init(struct meter *self, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *run, *sync;
    PyTypeObject *type, *for_requests;
    if (!PyArg_ParseTuple(args, "O!O!O!O", run_type, &run, &PyType_Type, &type, &PyType_Type,
                          &for_requests, &sync))
        return -1;
    if (self->run || !PyType_IsSubtype(type, (PyTypeObject *)window_type) ||
        !PyType_IsSubtype(for_requests, (PyTypeObject *)request_type)) {
        PyErr_SetString(PyExc_TypeError, "a meter is set up once, with its own Window and Request");
        return -1;
    }
    self->begun = PyDict_New();
    if (!self->begun)
        return -1;
    self->run = (struct run *)new_ref(run);
    self->window_type = (PyTypeObject *)new_ref(type);
    self->request_type = (PyTypeObject *)new_ref(for_requests);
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
    Py_XDECREF((PyObject *)self->request_type);
    Py_XDECREF((PyObject *)self->run);
    free_instance(&self->base);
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

/* Checked now, not on entry, so that a decorator with a bad name fails where it is written. */
static PyObject *recall_name(struct meter *self, const char *what, PyObject *name)
{
    struct recent_name *recent = &self->recent[(uintptr_t)name % RECENT_NAMES];
    if (recent->text == name)
        return new_ref(recent->encoded);

    PyObject *encoded = name_encode(what, name);
    if (encoded && PyUnicode_CheckExact(name)) { /* Freeing a subclass could run any code. */
        Py_XDECREF(recent->text);
        Py_XDECREF(recent->encoded);
        *recent = (struct recent_name){new_ref(name), new_ref(encoded)};
    }
    return encoded;
}

/*
 * Overwrites the defaults in `values` with a call's arguments.
 * PyArg_ParseTupleAndKeywords() would take as long as the rest of a window.
 */
static bool unpack(const struct parameters *parameters, PyObject *const *args, Py_ssize_t count,
                   PyObject *keywords, PyObject *values[ARGUMENTS])
{
    const char *function = parameters->function, *const *names = parameters->names;
    if (count > parameters->positional)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional arguments",
                            function, parameters->positional);
    for (Py_ssize_t i = 0; i < count; i++)
        values[i] = args[i];

    for (Py_ssize_t k = 0; keywords && k < Py_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        Py_ssize_t i = count;
        while (names[i] && PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            i++;
        if (!names[i])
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
    static const struct parameters parameters = {
        "window", UNIT, {"name", "units", "sync", "unit", "device"}};
    if (!unpack(&parameters, args, count, keywords, values))
        return NULL;
    if (!values[FIRST])
        return PyErr_Format(PyExc_TypeError, "window() needs a name");

    struct window_plan plan = {.name = recall_name(self, "a window's name", values[FIRST])};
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
    static const struct parameters parameters = {
        "step", UNIT, {"n", "units", "sync", "unit", "device"}};
    if (!unpack(&parameters, args, count, keywords, values))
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

static PyObject *meter_request(struct meter *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords)
{
    PyObject *values[ARGUMENTS] = {Py_None, Py_None, Py_None, Py_None}, *model = NULL;
    static const struct parameters parameters = {
        "request", CACHED_TOKENS, {"id", "prompt_tokens", "cached_tokens", "model"}};
    if (!self->run)
        return PyErr_Format(joules_exception, "Meter.__init__() has not been called");
    if (!unpack(&parameters, args, count, keywords, values) ||
        (values[MODEL] != Py_None && !(model = recall_name(self, "model", values[MODEL]))))
        return NULL;
    PyObject *request =
        request_new(self, values[ID], values[PROMPT_TOKENS], values[CACHED_TOKENS], model);
    Py_XDECREF(model);
    return request;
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
    {"request", (PyCFunction)(void (*)(void))meter_request, METH_FASTCALL | METH_KEYWORDS,
     "request($self, /, id=None, prompt_tokens=None, *, cached_tokens=None, model=None)\n--\n\n"
     "One request to a server that batches, for `with` or `async with`.\n\n"
     "Unlike windows, requests that overlap divide the energy. Call its token() as output comes."},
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
