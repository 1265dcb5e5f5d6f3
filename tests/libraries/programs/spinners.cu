// `spinners first_launches|late_pointers`: a kernel waits for the host, for about 10 s at most.
#include <cstdio>
#include <cstring>

struct Mailbox {
    int started, released, heard;
    int *pointers[2];
};

__global__ void spin(volatile Mailbox *box) {
    box->started = 1;
    for (long long start = clock64(); !box->released && clock64() - start < 20000000000;) continue;
    box->heard = box->released;
    __threadfence_system();
    for (int i = 0; i < 2; i++)
        if (int *pointer = box->pointers[i]) *pointer = 7;
}

template <int AMOUNT> __global__ void add(int *value) { atomicAdd(value, AMOUNT); }

int fetch(const int *value) {
    int got = 0;
    cudaMemcpy(&got, value, sizeof got, cudaMemcpyDeviceToHost);
    return got;
}

int main(int, char **arguments) {
    volatile Mailbox *box;
    int *sum, *late[2] = {};
    cudaHostAlloc((void **)&box, sizeof(Mailbox), cudaHostAllocMapped);
    memset((void *)box, 0, sizeof(Mailbox));
    cudaMalloc(&sum, sizeof(int));
    cudaMemset(sum, 0, sizeof(int));
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, add<1>);  // loads them, as CUDA advises
    cudaFuncGetAttributes(&attributes, add<2>);
    cudaStream_t first, second;
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaDeviceSynchronize();

    spin<<<1, 1, 0, first>>>(box);
    while (!box->started && cudaStreamQuery(first) == cudaErrorNotReady) continue;
    bool launches = !strcmp(arguments[1], "first_launches");
    if (launches) {
        // The repeats are not first launches, so they may want the kernel as it was built.
        for (int i = 0; i < 50; i++) add<1><<<1, 1, 0, second>>>(sum);
        add<2><<<1, 1, 0, second>>>(sum);
        add<1><<<2, 1, 0, second>>>(sum);
        cudaStreamSynchronize(second);
    } else {
        cudaMalloc(&late[0], sizeof(int));  // beside `sum`
        cudaMalloc(&late[1], 8 << 20);      // in a new mapping
        box->pointers[0] = late[0], box->pointers[1] = late[1];
        __sync_synchronize();
    }
    box->released = 1;
    if (cudaError_t status = cudaDeviceSynchronize()) return printf("wrong: %s\n", cudaGetErrorName(status)), 3;
    if (!box->heard) return puts("wrong: the spinner gave up waiting"), 3;
    bool right = launches ? fetch(sum) == 54 : fetch(late[0]) == 7 && fetch(late[1]) == 7;
    puts(right ? "ok" : "wrong");
    return right ? 0 : 3;
}
