// Starts the session at the first call after cuInit, and finishes it at exit.
#pragma once
#include "base/basics.h"

extern const char *_Atomic unknown_call;  // one that we hook, handed out in a newer version
bool session_start(void);
