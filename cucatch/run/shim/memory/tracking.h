// Enters memory that the driver has just given out. Under no lock.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

void memory_track(Allocation made);
CUresult memory_track_allocation_node(CUresult status, const CUDA_MEM_ALLOC_NODE_PARAMS *node);
CUresult memory_track_free_node(CUresult status, uint64_t address);
void memory_track_node(const CUgraphNodeParams *added);
