// The connection to `cucatch run`, and the journal that is shared with it. A process that never
// uses CUDA never connects. One that cannot connect runs as if the shim were not there.
#pragma once
#include "base/basics.h"

typedef enum { SESSION_NOT_STARTED, SESSION_CHECKING, SESSION_PASSING_THROUGH } SessionState;

extern Journal *journal;
extern Options options;
extern _Atomic SessionState session_state;
void *session_fetch(Message kind, const void *payload, size_t size, size_t *answer_size);
void *session_compile(Message kind, const void *payload, size_t size, size_t *answer_size);
size_t session_ask(Message kind, const void *payload, size_t size, void *answer, size_t capacity);
void session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
uint32_t text_add(const void *data, size_t size);
bool session_connect(void);
MapUse session_map_use(uint32_t kernel);

static inline bool session_active(void) { return session_state == SESSION_CHECKING; }
