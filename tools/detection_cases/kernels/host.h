// The host side of the suite as a C++ program: `program CASE:clean CASE:bug ...` runs those scripts
// and prints a checksum for each. It exits with status 3 if any CUDA call failed, and at
// once if the context is lost.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

static int status;
static uint64_t checksum;
alignas(16) static int pageable[16];

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorName(error));
  status = 3;
}

static void upload(uint64_t to, const void* from, size_t size) {
  check(cudaMemcpy((void*)to, from, size, cudaMemcpyDefault));
}

static uint64_t allocate(size_t size, bool managed) {
  void* p = nullptr;
  check(managed ? cudaMallocManaged(&p, size) : cudaMalloc(&p, size));
  std::vector<int> words(size / 4 + 1);
  for (size_t i = 0; i < words.size(); ++i) words[i] = i;
  upload((uint64_t)p, words.data(), size);
  return (uint64_t)p;
}

static void add_to_checksum(uint64_t from, size_t size) {
  std::vector<unsigned char> bytes(size);
  check(cudaMemcpy(bytes.data(), (void*)from, size, cudaMemcpyDefault));
  for (unsigned char byte : bytes) checksum = checksum * 1099511628211 + byte + 1;
}

// Each argument is a list of words. A 32-bit one is the low half of its word.
static void launch(const void* kernel, int blocks, int threads, int shared,
                   std::vector<std::vector<uint64_t>> arguments) {
  std::vector<void*> addresses;
  for (auto& argument : arguments) addresses.push_back(argument.data());
  check(cudaLaunchKernel(kernel, blocks, threads, addresses.data(), shared, 0));
}

struct Script {
  const char* name;
  void (*run)();
};

static int run_scripts(const std::vector<Script>& scripts, int argc, char** argv) {
  if (cudaError_t error = cudaFree(nullptr)) return check(error), status;
  puts("running scripts");
  fflush(stdout);
  for (int i = 1; i < argc; ++i)
    for (const Script& script : scripts) {
      if (strcmp(script.name, argv[i]) != 0) continue;
      checksum = 0;
      script.run();
      if (cudaError_t fault = cudaDeviceSynchronize()) return check(fault), status;
      printf("%s %llx\n", script.name, (unsigned long long)checksum);
      fflush(stdout);
    }
  return status;
}
