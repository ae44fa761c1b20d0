/* The module object, and how the library's errors become exceptions. */
#include "core.h"

#include "record/identity.h"

PyObject *run_type, *window_type, *request_type, *joules_exception;

static PyObject *exception_for(int error)
{
    switch (error) {
    case JOULES_EINVAL:
        return PyExc_ValueError;
    case JOULES_ENOMEM:
        return PyExc_MemoryError;
    case JOULES_EIO:
        return PyExc_OSError;
    default:
        return joules_exception;
    }
}

PyObject *raise_error(int error, const char *message)
{
    /* "%s" replaces bytes that are not UTF-8, which a path in the message may hold. */
    return PyErr_Format(exception_for(error), "%s", message ? message : joules_strerror(error));
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

/* Returns a reference that is never given up, or NULL. */
static PyObject *add(PyObject *module, const char *name, PyObject *value)
{
    if (value && PyObject_SetAttrString(module, name, value) < 0)
        Py_CLEAR(value);
    return value;
}

/* Whether other ranks of this job may be on this node. */
static PyObject *has_neighbours(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    struct identity identity = identity_find();
    return PyBool_FromLong(identity_has_peers(&identity) && identity.local_size != 1);
}

static PyObject *has_peers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    struct identity identity = identity_find();
    return PyBool_FromLong(identity_has_peers(&identity));
}

/* How many of the job's ranks are on this node; -1 if unknown. */
static PyObject *local_size(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(identity_find().local_size);
}

static PyMethodDef functions[] = {
    {"has_neighbours", has_neighbours, METH_NOARGS}, {"has_peers", has_peers, METH_NOARGS},
    {"local_size", local_size, METH_NOARGS},         {"begin_span", begin_span, METH_VARARGS},
    {"poll_span", poll_span, METH_VARARGS},          {"watch", sync_watch, METH_VARARGS},
    {"run_trials", run_trials, METH_VARARGS},        {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "joules._core", NULL, -1, functions};

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;

    joules_exception =
        add(module, "JoulesError",
            PyErr_NewExceptionWithDoc("joules.JoulesError",
                                      "A meter or window cannot give what was asked of it.",
                                      PyExc_RuntimeError, NULL));
    if (joules_exception)
        run_type = add(module, "Run", PyType_FromSpec(&run_spec));
    if (run_type)
        window_type = add(module, "Window", PyType_FromSpec(&window_spec));
    if (window_type)
        request_type = add(module, "Request", PyType_FromSpec(&request_spec));
    if (!request_type || !add(module, "Meter", PyType_FromSpec(&meter_spec)) ||
        !add(module, "Collector", PyType_FromSpec(&collector_spec)) ||
        !add(module, "Machine", PyType_FromSpec(&machine_spec)) ||
        !add(module, "LimitSearch", PyType_FromSpec(&limit_search_spec)) ||
        PyModule_AddStringConstant(module, "VERSION", joules_version()) < 0 || !sync_init())
        Py_CLEAR(module);
    return module;
}
