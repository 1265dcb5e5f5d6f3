// Nearly every parameter is 8 bytes, which keeps the launches in the tests short.
extern "C" {

__global__ void fill(int *out, long long count) {
    if (threadIdx.x < count) out[threadIdx.x] = threadIdx.x + 1;
}

__global__ void poke(int *out, long long index) { out[index] = 7; }

struct Operands { int *out, *unused; };
__global__ void poke_field(Operands operands) { *operands.out = 7; }

__global__ void fill_through(int **table, long long count) {
    if (threadIdx.x < count) table[0][threadIdx.x] = threadIdx.x + 1;
}

__global__ void stage(int *out, long long index) {
    extern __shared__ int tile[];
    tile[index + threadIdx.x] = 5;
    __syncthreads();
    out[threadIdx.x] = tile[0];
}

__global__ void use_heap(int *out, long long index) {
    volatile int *block = (int *)malloc(16);
    block[index] = 3;
    *out = block[0];
    free((void *)block);
}

__global__ void poke_through(int **table, long long index) { table[0][index] = 7; }

__global__ void serve(int *volatile *mailbox, long long index) {
    while (!*mailbox) continue;
    (*mailbox)[index] = 7;
}

__global__ void take(void **kept, long long size) { kept[threadIdx.x] = malloc(size); }

__global__ void give_back(void **kept) { free(kept[threadIdx.x]); }

__device__ int variable[8];
}

static __device__ __noinline__ int descend(int *out, long depth) {
    return depth < 0 ? 1 : out[depth] = descend(out, depth - 1) + (depth > 0);
}

extern "C" __global__ void recurse(int *out, long depth) { descend(out, depth); }

// No launch proof follows an index through floats.
static __device__ int back_from(long long last) { return fmaf(threadIdx.x, -1, last); }

extern "C" __global__ void spread(int *out, long long last, long long rate) {
    out[back_from(last)] = rate;
}

extern "C" __global__ void scatter(int *out, long long last, const int *places) {
    out[places[back_from(last)]] = 7;
}
