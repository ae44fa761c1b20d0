/*
 * The fast path of sync="auto". Each time that joules._sync finds no framework on a GPU, it leaves
 * here the dictionary entries that would have to change first, such as sys.modules["torch.cuda"].
 * While they stand, a window's edge costs a few look-ups and runs no Python.
 */
#include "core.h"

enum { MAX_WATCHES = 8 };

static struct {
    PyObject *dict, *key, *value; /* Borrowed from `watched`. An absent key counts as None. */
} entries[MAX_WATCHES];
static Py_ssize_t entry_count; /* 0 means that Python must be asked. */
static PyObject *watched, *auto_name, *drain_name;

bool sync_init(void)
{
    auto_name = PyUnicode_InternFromString("auto");
    drain_name = auto_name ? PyUnicode_InternFromString("drain") : NULL;
    return drain_name;
}

PyObject *sync_watch(PyObject *Py_UNUSED(module), PyObject *watches)
{
    Py_ssize_t count = PyTuple_Size(watches);
    if (count < 0)
        return NULL;
    if (count > MAX_WATCHES)
        return raise_error(JOULES_EINVAL, "too many entries to watch");

    entry_count = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(watches, i), "O!UO", &PyDict_Type, &entries[i].dict,
                              &entries[i].key, &entries[i].value))
            return NULL;
    entry_count = count;

    PyObject *previous = watched;
    watched = new_ref(watches);
    Py_XDECREF(previous);
    return new_ref(Py_None);
}

static bool nothing_changed(void)
{
    for (Py_ssize_t i = 0; i < entry_count; i++) {
        /* Cannot fail: these are namespaces, whose keys are strings. */
        PyObject *value = PyDict_GetItemWithError(entries[i].dict, entries[i].key);
        if ((value ? value : Py_None) != entries[i].value)
            return false;
    }
    return entry_count > 0;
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
