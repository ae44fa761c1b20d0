/*
 * The fast path of sync="auto". Each time that joules._sync finds no framework on a GPU, it leaves
 * here what would have to change first: the number of modules, and a variable in each framework
 * that is loaded. While those stand, a window's edge runs no Python.
 */
#include "core.h"

enum { MAX_WATCHES = 8 };

/* All borrowed from `watched`, the arguments of the last call. */
static PyObject *modules; /* NULL means that Python must be asked. */
static Py_ssize_t module_count, entry_count;
static struct {
    PyObject *dict, *key, *value;
} entries[MAX_WATCHES];

static PyObject *watched, *auto_name, *drain_name;

bool sync_init(void)
{
    auto_name = PyUnicode_InternFromString("auto");
    drain_name = auto_name ? PyUnicode_InternFromString("drain") : NULL;
    return drain_name;
}

/* watch(sys.modules, its length, ((dict, key, value), ...)), or watch() to forget them. */
PyObject *sync_watch(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *dict = modules = NULL, *watches = NULL;
    if (!PyArg_ParseTuple(args, "|O!nO!", &PyDict_Type, &dict, &module_count, &PyTuple_Type,
                          &watches))
        return NULL;
    entry_count = watches ? PyTuple_Size(watches) : 0;
    if (entry_count > MAX_WATCHES)
        return raise_error(JOULES_EINVAL, "too many entries to watch");
    for (Py_ssize_t i = 0; i < entry_count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(watches, i), "O!UO", &PyDict_Type, &entries[i].dict,
                              &entries[i].key, &entries[i].value))
            return NULL;
    modules = dict;

    PyObject *previous = watched;
    watched = new_ref(args);
    Py_XDECREF(previous);
    return new_ref(Py_None);
}

static bool nothing_changed(void)
{
    if (!modules || PyDict_Size(modules) != module_count)
        return false;
    /* The look-up cannot fail: these are namespaces, whose keys are strings. */
    for (Py_ssize_t i = 0; i < entry_count; i++)
        if (PyDict_GetItemWithError(entries[i].dict, entries[i].key) != entries[i].value)
            return false;
    return true;
}

bool sync_drain(struct run *run, PyObject *sync)
{
    if (sync == Py_None || (sync == auto_name && nothing_changed()))
        return true;
    /* A forked child has none of its frameworks' threads, so a wait could last for ever. */
    if (run->stopped || run_is_inherited(run))
        return true;

    PyObject *done = PyObject_CallMethodObjArgs(&run->base, drain_name, sync, NULL);
    Py_XDECREF(done);
    return done;
}
