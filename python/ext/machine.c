/* Machine: raw readings and controls. Each call may wait for a driver, so it releases the GIL. */
#include "convert.h"

#include <stdlib.h>

struct machine {
    PyObject base;
    joules_machine *machine;
};

#define WITHOUT_GIL(error, call)                                                                   \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        (error) = (call);                                                                          \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

static PyObject *machine_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *options;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &options))
        return NULL;
    joules_config *config;
    if (joules_config_new(&config))
        return PyErr_NoMemory();

    PyObject *self = set_options(config, options) ? PyType_GenericAlloc(type, 0) : NULL;
    int error = 0;
    if (self)
        WITHOUT_GIL(error, joules_machine_open(config, &((struct machine *)self)->machine));
    if (error) {
        Py_CLEAR(self);
        raise_error(error, joules_last_error());
    }
    joules_config_free(config);
    return self;
}

static void machine_dealloc(struct machine *self)
{
    joules_machine_close(self->machine);
    free_instance(&self->base);
}

/* The exception classes are Python's, and the subclass chooses among them. */
static PyObject *fail(struct machine *self, int error)
{
    PyObject *exception =
        PyObject_CallMethod(&self->base, "error_for", "iN", error, text(joules_last_error()));
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

static PyObject *read_devices(struct machine *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    const joules_device *d;
    for (size_t i = 0; list && (d = joules_machine_device(self->machine, i)); i++)
        append(&list,
               Py_BuildValue("siNNsNiNOOK", joules_kind_name(d->kind), d->index, text(d->name),
                             text(d->id), d->sensor, text(d->driver_version), d->physical_index,
                             text(*d->pci_address ? d->pci_address : NULL), flag(d->inside),
                             flag(d->shared), (unsigned long long)d->aliases));
    return list;
}

static PyObject *read_notices(struct machine *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    const joules_notice *notice;
    for (size_t i = 0; list && (notice = joules_machine_notice(self->machine, i)); i++)
        append(&list, notice_row(notice));
    return list;
}

/* ---- Readings ---- */

static PyObject *capabilities(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    if (!PyArg_ParseTuple(args, "n", &device))
        return NULL;
    int error;
    unsigned found;
    WITHOUT_GIL(error, joules_machine_capabilities(self->machine, device, &found));
    PyObject *list = error ? fail(self, error) : PyList_New(0);
#define ADD(constant, bit, name)                                                                   \
    if (list && found & (constant))                                                                \
        append(&list, text(name));
    JOULES_CAPABILITIES(ADD)
#undef ADD
    return list;
}

static PyObject *read_number(struct machine *self, PyObject *args,
                             int (*call)(joules_machine *, size_t, double *))
{
    Py_ssize_t device;
    if (!PyArg_ParseTuple(args, "n", &device))
        return NULL;
    int error;
    double value;
    WITHOUT_GIL(error, call(self->machine, device, &value));
    return error ? fail(self, error) : PyFloat_FromDouble(value);
}

static PyObject *energy(struct machine *self, PyObject *args)
{
    return read_number(self, args, joules_machine_energy);
}

static PyObject *temperature(struct machine *self, PyObject *args)
{
    return read_number(self, args, joules_machine_temperature);
}

static PyObject *power(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    int domain, module = 0, error;
    if (!PyArg_ParseTuple(args, "ni|p", &device, &domain, &module))
        return NULL;
    double power_w;
    WITHOUT_GIL(error, (module ? joules_machine_module_power
                               : joules_machine_power)(self->machine, device, domain, &power_w));
    return error ? fail(self, error) : PyFloat_FromDouble(power_w);
}

static PyObject *telemetry(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    if (!PyArg_ParseTuple(args, "n", &device))
        return NULL;
    int error;
    joules_telemetry *state;
    WITHOUT_GIL(error, joules_machine_telemetry(self->machine, device, &state));
    return error ? fail(self, error) : telemetry_row(state);
}

/* ---- Controls ---- */

static PyObject *read_range(struct machine *self, PyObject *args,
                            int (*call)(joules_machine *, size_t, joules_control, joules_range *))
{
    Py_ssize_t device;
    int control, error;
    if (!PyArg_ParseTuple(args, "ni", &device, &control))
        return NULL;
    joules_range found;
    WITHOUT_GIL(error, call(self->machine, device, control, &found));
    return error ? fail(self, error) : Py_BuildValue("dd", found.low, found.high);
}

static PyObject *get(struct machine *self, PyObject *args)
{
    return read_range(self, args, joules_control_get);
}

static PyObject *range(struct machine *self, PyObject *args)
{
    return read_range(self, args, joules_control_range);
}

static PyObject *clocks(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    int control, error;
    double memory_clock_mhz, *clocks_mhz;
    if (!PyArg_ParseTuple(args, "nid", &device, &control, &memory_clock_mhz))
        return NULL;
    size_t count;
    WITHOUT_GIL(error, joules_control_clocks(self->machine, device, control, memory_clock_mhz,
                                             &clocks_mhz, &count));
    PyObject *list = error ? fail(self, error) : PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        append(&list, PyFloat_FromDouble(clocks_mhz[i]));
    free(clocks_mhz);
    return list;
}

static PyObject *apply(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    int control, error;
    joules_range value, previous;
    if (!PyArg_ParseTuple(args, "nidd", &device, &control, &value.low, &value.high))
        return NULL;
    WITHOUT_GIL(error, joules_control_apply(self->machine, device, control, value, &previous));
    return error ? fail(self, error) : Py_BuildValue("dd", previous.low, previous.high);
}

static PyObject *restore(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    int control, error;
    joules_range previous;
    if (!PyArg_ParseTuple(args, "nidd", &device, &control, &previous.low, &previous.high))
        return NULL;
    WITHOUT_GIL(error, joules_control_restore(self->machine, device, control, previous));
    return error ? fail(self, error) : new_ref(Py_None);
}

static PyObject *reset(struct machine *self, PyObject *args)
{
    Py_ssize_t device;
    int control, error;
    if (!PyArg_ParseTuple(args, "ni", &device, &control))
        return NULL;
    WITHOUT_GIL(error, joules_control_reset(self->machine, device, control));
    return error ? fail(self, error) : new_ref(Py_None);
}

static PyMethodDef methods[] = {
    {"read_devices", (PyCFunction)read_devices, METH_NOARGS},
    {"read_notices", (PyCFunction)read_notices, METH_NOARGS},
    {"capabilities", (PyCFunction)capabilities, METH_VARARGS},
    {"energy", (PyCFunction)energy, METH_VARARGS},
    {"power", (PyCFunction)power, METH_VARARGS},
    {"temperature", (PyCFunction)temperature, METH_VARARGS},
    {"telemetry", (PyCFunction)telemetry, METH_VARARGS},
    {"get", (PyCFunction)get, METH_VARARGS},
    {"range", (PyCFunction)range, METH_VARARGS},
    {"clocks", (PyCFunction)clocks, METH_VARARGS},
    {"apply", (PyCFunction)apply, METH_VARARGS},
    {"restore", (PyCFunction)restore, METH_VARARGS},
    {"reset", (PyCFunction)reset, METH_VARARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, machine_new},
    {Py_tp_dealloc, machine_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec machine_spec = {"joules._core.Machine", sizeof(struct machine), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
