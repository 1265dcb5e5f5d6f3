// What the shim uses of CPython's stable interface, so that building it needs no Python headers.
// All are null in a program that did not start with Python.
#pragma once
#include <sys/types.h>

#define PYTHON_API extern __attribute__((weak, visibility("default")))

typedef struct {
    ssize_t references;
    void *type;
} PyObject;

enum { METH_KEYWORDS = 2, METH_FASTCALL = 0x80 };
typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject **arguments, ssize_t count, PyObject *names);
    int flags;
    const char *doc;
} PyMethodDef;

PYTHON_API PyObject PyLong_Type;
PYTHON_API int Py_IsInitialized(void);
PYTHON_API void Py_IncRef(void *object);
PYTHON_API void Py_DecRef(void *object);  // or null
PYTHON_API PyObject *PyCapsule_New(void *pointer, const char *name, void (*dies)(PyObject *));
PYTHON_API void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
PYTHON_API PyObject *PyDescr_NewMethod(PyObject *type, PyMethodDef *method);
PYTHON_API int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
PYTHON_API ssize_t PyDict_Size(PyObject *dict);
PYTHON_API int PyDict_Update(PyObject *dict, PyObject *other);
PYTHON_API void PyErr_Clear(void);
PYTHON_API int PyErr_ExceptionMatches(PyObject *type);
PYTHON_API void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
PYTHON_API PyObject *PyErr_Occurred(void);
PYTHON_API void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);
PYTHON_API void PyEval_RestoreThread(void *thread);
PYTHON_API void *PyEval_SaveThread(void);
PYTHON_API long PyLong_AsLongAndOverflow(PyObject *number, int *overflow);
PYTHON_API PyObject *PyLong_FromSize_t(size_t number);
PYTHON_API PyObject *PyObject_GenericGetDict(void *object, void *context);
PYTHON_API ssize_t PyObject_Size(PyObject *object);
PYTHON_API void *PyObject_Vectorcall(PyObject *callable, PyObject **arguments, size_t count,
                                     PyObject *names);
PYTHON_API PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
