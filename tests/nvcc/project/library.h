#pragma once

__device__ int triple_of(const int *values, int index);
void increment_all(int *values, int count);
