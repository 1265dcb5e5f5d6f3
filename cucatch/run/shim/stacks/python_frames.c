// They cannot change while the thread is inside our call, each keeps its code object alive, and
// what is read of a code object never changes. The layouts are frozen within a minor version.
#include "stacks/python_frames.h"

#include <dlfcn.h>
#include <sys/types.h>

#include "base/basics.h"
#include "base/session.h"
#include "base/symbols.h"

typedef struct {
    int minor;
    int frame;                               // in PyThreadState: cframe, or current_frame itself
    int in_cframe;                           // current_frame in _PyCFrame, or -1
    int code, previous, instruction, owner;  // in _PyInterpreterFrame
} PythonLayout;

static const PythonLayout PYTHON_LAYOUTS[] = {
    {11, 56, 8, 32, 48, 56, 69},
    {12, 56, 0, 0, 8, 56, 70},
    {13, 72, -1, 0, 8, 56, 70},
    {14, 72, -1, 0, 8, 56, 74},
};

// The same in all those versions.
enum {
    OBJECT_TYPE = 8,
    TYPE_BASIC_SIZE = 32,
    STRING_HASH = 24,
    CODE_FILE = 112,
    CODE_QUALIFIED_NAME = 128,
    CODE_LINE_TABLE = 136,
    FIRST_OWNER_OUTSIDE_PYTHON = 3,
    REFERENCE_TAG_BITS = 3,
};

static struct {
    const PythonLayout *_Atomic layout;
    const void *code_type;
    void *(*this_thread)(void);
    int (*is_finalizing)(void);
    int (*line_of)(const void *code, int offset);
    ssize_t (*length)(const void *string);
    uint32_t (*character)(const void *string, ssize_t index);
} python;

static const char *field(const void *object, int offset) {
    return *(const char *const *)((const char *)object + offset);
}

void python_start(void) {
    const unsigned long *version = find_symbol(RTLD_DEFAULT, "Py_Version");
    if (!version || *version >> 24 != 3) return;
    int minor = *version >> 16 & 0xff;
    // Objects start differently in free-threaded builds, and in older builds that trace references.
    if (find_symbol(RTLD_DEFAULT, minor >= 13 ? "_Py_DecRefShared" : "_Py_ForgetReference")) return;
    python.code_type = find_symbol(RTLD_DEFAULT, "PyCode_Type");
    python.this_thread = find_symbol(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.is_finalizing = find_symbol(RTLD_DEFAULT, "Py_IsFinalizing")
                               ?: find_symbol(RTLD_DEFAULT, "_Py_IsFinalizing");
    python.line_of = find_symbol(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.length = find_symbol(RTLD_DEFAULT, "PyUnicode_GetLength");
    python.character = find_symbol(RTLD_DEFAULT, "PyUnicode_ReadChar");
    if (!python.code_type || !python.this_thread || !python.is_finalizing || !python.line_of ||
        !python.length || !python.character)
        return;
    for (size_t i = 0; i < LENGTH(PYTHON_LAYOUTS); i++)
        if (PYTHON_LAYOUTS[i].minor == minor) python.layout = &PYTHON_LAYOUTS[i];
}

// A code object's address may be used again, so the key also covers what it refers to.
static uint64_t python_key(const char *code, int instruction) {
    const char *file = field(code, CODE_FILE), *name = field(code, CODE_QUALIFIED_NAME);
    uint64_t texts = (uintptr_t)field(file, STRING_HASH) + 3 * (uintptr_t)field(name, STRING_HASH);
    // Unrelated odd factors keep the parts apart, and no product waits for another.
    return texts + (uintptr_t)code * 0xbf58476d1ce4e5b9 + instruction * 0x94d049bb133111eb +
           (uintptr_t)file * 0xff51afd7ed558ccd + (uintptr_t)name * 0xc4ceb9fe1a85ec53 +
           (uintptr_t)field(code, CODE_LINE_TABLE) * 0xd6e8feb86659fd93;
}

int python_frames(FrameHandle frames[MAX_FRAMES]) {
    const PythonLayout *layout = python.layout;
    // Finalisation frees the state of the threads that are still running.
    const void *thread = layout && !python.is_finalizing() ? python.this_thread() : NULL;
    if (!thread) return 0;
    const char *frame = field(thread, layout->frame);
    if (frame && layout->in_cframe >= 0) frame = field(frame, layout->in_cframe);
    size_t bytecode = (size_t)field(python.code_type, TYPE_BASIC_SIZE);
    int count = 0;
    for (; frame && count < MAX_FRAMES; frame = field(frame, layout->previous)) {
        if (frame[layout->owner] >= FIRST_OWNER_OUTSIDE_PYTHON) continue;
        const char *code = (char *)((uintptr_t)field(frame, layout->code) & ~REFERENCE_TAG_BITS);
        if (!code || field(code, OBJECT_TYPE) != python.code_type) continue;
        int instruction = field(frame, layout->instruction) - (code + bytecode);
        frames[count++] = (FrameHandle){python_key(code, instruction), code, instruction};
    }
    return count;
}

// Asking Python for UTF-8 could allocate, which needs the GIL.
static uint32_t add_python_string(const void *string) {
    uint8_t text[4096];
    size_t size = 0;
    for (ssize_t i = 0, length = python.length(string); i < length && size < sizeof text - 4; i++) {
        uint32_t character = python.character(string, i);
        bool is_raw_byte = character >= 0xdc80 && character <= 0xdcff;
        int more =
            is_raw_byte ? 0 : (character > 0x7f) + (character > 0x7ff) + (character > 0xffff);
        text[size++] = more ? 0xff80 >> more | character >> 6 * more : character;
        while (more--) text[size++] = 0x80 | (character >> 6 * more & 0x3f);
    }
    return text_add(text, size);
}

HostFrame python_describe(FrameHandle frame) {
    int line = python.line_of(frame.code, frame.instruction);
    return (HostFrame){.file = add_python_string(field(frame.code, CODE_FILE)),
                       .function = add_python_string(field(frame.code, CODE_QUALIFIED_NAME)),
                       .place = line > 0 ? line : 0};
}
