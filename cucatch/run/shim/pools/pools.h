// What pools call to declare the blocks that they carve from the driver's allocations.
#pragma once
#include "base/basics.h"

EXPORT void cucatch_python_declare(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent);
EXPORT bool cucatch_python_release(uint32_t pool, uint64_t address);
