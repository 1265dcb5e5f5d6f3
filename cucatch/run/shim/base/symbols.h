// Finds symbols as the loader does, without passing through the shim's own dlsym.
#pragma once
#include "base/basics.h"

typedef void *(*SymbolFinder)(void *, const char *);

SymbolFinder system_dlsym(void);
void *find_symbol(void *handle, const char *name);
struct link_map *object_at(void *address);
void *symbol_under(const char *library, const char *symbol, const char *version);
void *symbol_beside(void *function, const char *symbol);
