/* Collector: the C collector, whose tags are references to Python objects. */
#include "convert.h"

struct collector {
    PyObject base;
    struct run *run;
    joules_collector *queue;
};

static PyObject *collector_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct run *run;
    joules_collector *queue;
    if (!PyArg_ParseTuple(args, "O!", run_type, &run))
        return NULL;
    if (joules_collector_new(run->meter, &queue))
        return PyErr_NoMemory();
    struct collector *self = (struct collector *)PyType_GenericAlloc(type, 0);
    if (!self) {
        joules_collector_free(queue);
        return NULL;
    }
    self->run = (struct run *)new_ref(run);
    self->queue = queue;
    return &self->base;
}

/* Only a mutable object can lead a tag back here, and clearing that one breaks the cycle. */
static int collector_traverse(struct collector *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&self->base));
    for (size_t i = 0; self->queue && i < joules_collector_count(self->queue); i++)
        Py_VISIT(joules_collector_tag(self->queue, i));
    return 0;
}

static void collector_dealloc(struct collector *self)
{
    PyObject_GC_UnTrack(self);
    for (size_t i = 0; i < joules_collector_count(self->queue); i++)
        Py_DecRef(joules_collector_tag(self->queue, i));
    joules_collector_free(self->queue);
    Py_DECREF(&self->run->base);
    free_instance(&self->base);
}

static PyObject *add(struct collector *self, PyObject *args)
{
    PyObject *window, *tag;
    if (!PyArg_ParseTuple(args, "O!O", window_type, &window, &tag))
        return NULL;
    joules_window *handle = window_handle(window);
    if (!handle)
        return NULL;
    int error = joules_collector_add(self->queue, handle, tag);
    if (error)
        return raise_error(error, error == JOULES_EINVAL ? "the window is another meter's" : NULL);
    Py_INCREF(tag);
    return new_ref(Py_None);
}

/* Keeps the GIL, which is what lets threads share a collector. */
static PyObject *take(struct collector *self, PyObject *Py_UNUSED(args))
{
    joules_result *results = run_new_results(self->run);
    if (!results)
        return NULL;
    void *tag = NULL;
    int error = joules_collector_take(self->queue, 0, &tag, results, results + 1);
    if (error == JOULES_ENODATA || error == JOULES_ETIMEDOUT) {
        PyMem_Free(results);
        return new_ref(Py_None);
    }
    PyObject *rows = run_take_results(self->run, results, error);
    return error ? NULL : Py_BuildValue("NN", tag, rows);
}

static PyObject *tags(struct collector *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < joules_collector_count(self->queue); i++)
        append(&list, new_ref(joules_collector_tag(self->queue, i)));
    return list;
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)add, METH_VARARGS},
    {"take", (PyCFunction)take, METH_NOARGS},
    {"tags", (PyCFunction)tags, METH_NOARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, collector_new},
    {Py_tp_dealloc, collector_dealloc},
    {Py_tp_traverse, collector_traverse},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec collector_spec = {"joules._core.Collector", sizeof(struct collector), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
