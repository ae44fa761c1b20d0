/* Request: planned, then open, then ended. Only a wait releases the GIL, which guards the rest. */
#include "convert.h"

enum request_state { REQUEST_PLANNED, REQUEST_OPEN, REQUEST_ENDED };

struct request {
    PyObject base;
    struct run *run;
    struct meter *meter;    /* Until it ends. */
    joules_request *handle; /* NULL if it came too late for the meter, or in a forked child. */
    PyObject *id, *model;   /* UTF-8 bytes; or NULL. */
    int64_t prompt_tokens, cached_tokens, output_tokens; /* Negative if not given. */
    enum request_state state;
};

static const char *bytes_or_null(PyObject *bytes)
{
    return bytes ? PyBytes_AsString(bytes) : NULL;
}

/* False if it raised. */
static bool count_parse(const char *what, PyObject *value, int64_t *count)
{
    PyObject *index = PyNumber_Index(value);
    if (!index)
        return false;
    long long number = PyLong_AsLongLong(index);
    Py_DECREF(index);
    if (number >= 0)
        *count = number;
    else if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s must not be negative, as %R is", what, value);
    return number >= 0;
}

static bool check_prompt(int64_t tokens, int64_t cached_tokens)
{
    return tokens < 0 || cached_tokens <= tokens ||
           raise_error(JOULES_EINVAL, "cached_tokens is above prompt_tokens, which includes them");
}

/* Servers use numbers and UUIDs as ids too. */
static PyObject *id_encode(PyObject *id)
{
    PyObject *string = PyObject_Str(id);
    PyObject *encoded = string ? name_encode("a request's id", string) : NULL;
    Py_XDECREF(string);
    return encoded;
}

PyObject *request_new(struct meter *meter, PyObject *id, PyObject *prompt_tokens,
                      PyObject *cached_tokens, PyObject *model)
{
    struct request *self = (struct request *)PyType_GenericAlloc(meter->request_type, 0);
    if (!self)
        return NULL;
    self->run = (struct run *)new_ref(meter->run);
    self->meter = (struct meter *)new_ref(meter);
    self->model = new_ref(model);
    self->prompt_tokens = self->cached_tokens = self->output_tokens = -1;
    if ((id == Py_None || (self->id = id_encode(id))) &&
        (prompt_tokens == Py_None ||
         count_parse("prompt_tokens", prompt_tokens, &self->prompt_tokens)) &&
        (cached_tokens == Py_None ||
         count_parse("cached_tokens", cached_tokens, &self->cached_tokens)) &&
        check_prompt(self->prompt_tokens, self->cached_tokens))
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

static PyObject *refuse_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(keywords))
{
    return PyErr_Format(PyExc_TypeError, "requests come from Meter.request()");
}

static int request_traverse(struct request *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&self->base));
    Py_VISIT(self->meter);
    return 0;
}

static void request_dealloc(struct request *self)
{
    PyObject_GC_UnTrack(self);
    joules_request_release(self->handle);
    Py_XDECREF(self->id);
    Py_XDECREF(self->model);
    Py_XDECREF((PyObject *)self->meter);
    Py_XDECREF((PyObject *)self->run);
    free_instance(&self->base);
}

/* ---- Its life ---- */

/* The library refuses them once the meter has ended the request, which then needs none. */
static void give_counts(struct request *self)
{
    if (self->prompt_tokens >= 0)
        joules_request_set_prompt(self->handle, (uint64_t)self->prompt_tokens,
                                  self->cached_tokens < 0 ? JOULES_UNKNOWN_TOKENS
                                                          : (uint64_t)self->cached_tokens);
    if (self->output_tokens >= 0)
        joules_request_set_output(self->handle, (uint64_t)self->output_tokens);
}

static PyObject *request_enter(struct request *self, PyObject *Py_UNUSED(args))
{
    if (self->state == REQUEST_ENDED)
        return PyErr_Format(joules_exception, "a request is used once; ask the meter for another");
    if (self->state == REQUEST_OPEN)
        return new_ref(self);
    int error = joules_request_begin(self->run->meter, bytes_or_null(self->id), &self->handle);
    if (error && !run_excuses(self->run, error))
        return NULL;
    self->state = REQUEST_OPEN;
    if (self->model)
        joules_request_name(self->handle, NULL, PyBytes_AsString(self->model));
    give_counts(self);
    return new_ref(self);
}

static bool has_begun(const struct request *self)
{
    return self->state != REQUEST_PLANNED ||
           PyErr_Format(joules_exception, "the request has not begun; use `with` or begin()");
}

static PyObject *request_token(struct request *self, PyObject *const *args, Py_ssize_t given)
{
    int64_t count = 1;
    if (given > 1)
        return PyErr_Format(PyExc_TypeError, "token() takes at most a count");
    if ((given && !count_parse("a count of tokens", args[0], &count)) || !has_begun(self))
        return NULL;
    joules_request_tokens(self->handle, (uint64_t)count);
    return new_ref(Py_None);
}

static PyObject *end(struct request *self, joules_outcome outcome)
{
    if (!has_begun(self))
        return NULL;
    joules_request_end(self->handle, outcome);
    self->state = REQUEST_ENDED;
    Py_CLEAR(self->meter);
    return new_ref(Py_None);
}

static PyObject *request_end(struct request *self, PyObject *number)
{
    long outcome = PyLong_AsLong(number);
    return PyErr_Occurred() ? NULL : end(self, (joules_outcome)outcome);
}

static PyObject *request_exit(struct request *self, PyObject *const *args, Py_ssize_t count)
{
    if (count < 1 || args[0] == Py_None)
        return end(self, JOULES_REQUEST_DONE);
    return PyObject_CallMethod(&self->base, "_end_by", "(O)", args[0]);
}

/* The share's fields, or None if the time ran out. */
static PyObject *request_wait(struct request *self, PyObject *timeout)
{
    int64_t timeout_ns = PyLong_AsLongLong(timeout);
    if (PyErr_Occurred() || !has_begun(self))
        return NULL;
    if (run_is_inherited(self->run))
        return raise_error(JOULES_EFORKED, NULL);
    if (!self->handle)
        return PyErr_Format(joules_exception, "the meter was closed before the request began");
    joules_share s;
    PyThreadState *thread = PyEval_SaveThread();
    int error = joules_request_wait(self->handle, timeout_ns, &s);
    PyEval_RestoreThread(thread);
    if (error == JOULES_ETIMEDOUT)
        return new_ref(Py_None);
    if (error)
        return raise_error(error, error == JOULES_EOPEN
                                      ? "the request is still open"
                                      : "the request has no share, since it began while 65,536 "
                                        "others were waiting for theirs, or as the meter closed");
    return Py_BuildValue("iNNNddNNNNNOO", s.outcome, figure(s.energy_j), figure(s.error_j),
                         figure(s.idle_energy_j), (double)s.start_ns / 1e9, s.duration_s,
                         figure(s.first_token_s), whole(s.prompt_tokens), whole(s.cached_tokens),
                         whole(s.output_tokens), figure(s.concurrency), flag(s.fitted),
                         flag(s.complete));
}

/* ---- Attributes. Each closure is the member's offset. ---- */

static void *member(struct request *self, void *offset)
{
    return (char *)self + (size_t)offset;
}

static bool may_set(const struct request *self, PyObject *value)
{
    if (!value || value == Py_None)
        return PyErr_Format(PyExc_TypeError, "what a request has been told cannot be withdrawn");
    return self->state != REQUEST_ENDED ||
           PyErr_Format(joules_exception, "nothing can be set once the request has ended");
}

static PyObject *get_count(struct request *self, void *offset)
{
    int64_t count = *(int64_t *)member(self, offset);
    return count < 0 ? new_ref(Py_None) : PyLong_FromLongLong(count);
}

static int set_count(struct request *self, PyObject *value, void *offset)
{
    int64_t *place = member(self, offset), count;
    if (!may_set(self, value) || !count_parse("a count of tokens", value, &count) ||
        !check_prompt(place == &self->prompt_tokens ? count : self->prompt_tokens,
                      place == &self->cached_tokens ? count : self->cached_tokens))
        return -1;
    *place = count;
    give_counts(self);
    return 0;
}

static PyObject *get_name(struct request *self, void *offset)
{
    return text(bytes_or_null(*(PyObject **)member(self, offset)));
}

static int set_name(struct request *self, PyObject *value, void *offset)
{
    PyObject **place = (PyObject **)member(self, offset);
    bool is_id = place == &self->id;
    PyObject *name = !may_set(self, value) ? NULL
                     : is_id               ? id_encode(value)
                                           : name_encode("model", value);
    if (name && *place) {
        Py_CLEAR(name);
        PyErr_Format(joules_exception, "a request's id and its model are each given once");
    }
    if (!name)
        return -1;
    *place = name;
    const char *bytes = PyBytes_AsString(name);
    joules_request_name(self->handle, is_id ? bytes : NULL, is_id ? NULL : bytes);
    return 0;
}

static PyObject *get_run(struct request *self, void *Py_UNUSED(closure))
{
    return new_ref(self->run);
}

#define ATTRIBUTE(name, kind, doc)                                                                 \
    {                                                                                              \
#name, (getter)get_##kind, (setter)set_##kind, doc, (void *)offsetof(struct request, name) \
    }

/* NOLINTBEGIN(performance-no-int-to-ptr): a closure has to be a pointer. */
static PyGetSetDef attributes[] = {
    ATTRIBUTE(id, name, "Its name in the record. It can be given once, until the request ends."),
    ATTRIBUTE(model, name, "The model's name. It can be given once, until the request ends."),
    ATTRIBUTE(prompt_tokens, count, "The length of the prompt, cached tokens included."),
    ATTRIBUTE(cached_tokens, count, "How many of the prompt's tokens came from a cache."),
    ATTRIBUTE(output_tokens, count, "The server's own count, where token() did not see them all."),
    {"_run", (getter)get_run},
    {0},
};
/* NOLINTEND(performance-no-int-to-ptr) */

static PyMethodDef methods[] = {
    {"__enter__", (PyCFunction)request_enter, METH_NOARGS},
    {"__exit__", (PyCFunction)(void (*)(void))request_exit, METH_FASTCALL},
    {"begin", (PyCFunction)request_enter, METH_NOARGS,
     "begin($self, /)\n--\n\nOpens the request now, where no `with` block fits."},
    {"token", (PyCFunction)(void (*)(void))request_token, METH_FASTCALL,
     "token($self, count=1, /)\n--\n\n"
     "Says that output tokens have just come. Once the request has ended, it does nothing."},
    {"_end", (PyCFunction)request_end, METH_O},
    {"_wait", (PyCFunction)request_wait, METH_O},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_new},  {Py_tp_dealloc, request_dealloc}, {Py_tp_traverse, request_traverse},
    {Py_tp_methods, methods}, {Py_tp_getset, attributes},       {0},
};

PyType_Spec request_spec = {"joules._core.Request", sizeof(struct request), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
