// What the benchmark itself runs on the device. These are never checked, and never timed.
#define EACH(i, count)                                                    \
  for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; \
       i += (size_t)gridDim.x * blockDim.x)

extern "C" __global__ void copy(char* to, const char* from, size_t bytes) {
  EACH(i, bytes) to[i] = from[i];
}

extern "C" __global__ void compare(const char* a, const char* b, size_t bytes, int* differ) {
  EACH(i, bytes) if (a[i] != b[i]) *differ = 1;
}

// Keeps the device busy while the host queues the launches that are timed.
extern "C" __global__ void delay(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
