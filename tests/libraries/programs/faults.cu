// `faults alone|streams|graph nothing|assert|trap|address`: one launch among many kills the device.
// The good launches around it are of the same kernel, and the host has queued them all by then.
#include <cassert>
#include <cstdio>
#include <cstring>

enum Fault { NOTHING, ASSERT, TRAP, ADDRESS };

__global__ void risky(int *values, Fault fault) {
    assert(fault != ASSERT);
    if (fault == TRAP) __trap();
    values[fault == ADDRESS ? 1ll << 36 : threadIdx.x] += 1;
}

__global__ void dawdle(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) continue;
}

void good_launches(int *values, cudaStream_t stream) {
    for (int i = 0; i < 20; i++) risky<<<1, 32, 0, stream>>>(values, NOTHING);
}

void lead_up(int *values, cudaStream_t stream) {
    good_launches(values, stream);
    dawdle<<<1, 1, 0, stream>>>(100000000);
    good_launches(values, stream);
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return stream;
}

void alone(int *values, Fault fault) {
    lead_up(values, 0);
    risky<<<1, 32>>>(values, fault);  // <- culprit alone
    good_launches(values, 0);
}

void streams(int *values, Fault fault) {
    cudaStream_t faulting = new_stream(), waiting = new_stream(), finished = new_stream();
    cudaEvent_t event;
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    good_launches(values + 32, finished);
    cudaStreamSynchronize(finished);
    lead_up(values, faulting);
    risky<<<1, 32, 0, faulting>>>(values, fault);  // <- culprit streams
    good_launches(values, faulting);
    cudaEventRecord(event, faulting);
    cudaStreamWaitEvent(waiting, event);
    good_launches(values, waiting);
}

void graph(int *values, Fault fault) {
    cudaStream_t stream = new_stream();
    cudaGraph_t captured;
    cudaGraphExec_t runnable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    good_launches(values, stream);
    risky<<<1, 32, 0, stream>>>(values, fault);
    good_launches(values, stream);
    cudaStreamEndCapture(stream, &captured);
    cudaGraphInstantiate(&runnable, captured);
    lead_up(values, stream);
    cudaGraphLaunch(runnable, stream);  // <- culprit graph
    good_launches(values, stream);
}

int main(int, char **arguments) {
    auto is = [arguments](int i, const char *word) { return !strcmp(arguments[i], word); };
    Fault fault = is(2, "assert") ? ASSERT : is(2, "trap") ? TRAP : is(2, "address") ? ADDRESS : NOTHING;
    int *values;
    cudaMalloc(&values, 64 * sizeof(int));
    cudaMemset(values, 0, 64 * sizeof(int));
    // Loading a kernel may wait for the device.
    dawdle<<<1, 1>>>(0);
    good_launches(values, 0);
    cudaDeviceSynchronize();
    (is(1, "alone") ? alone : is(1, "streams") ? streams : graph)(values, fault);
    cudaError_t status = cudaDeviceSynchronize();
    puts(cudaGetErrorName(status));
    return status || cudaGetLastError() ? 3 : 0;
}
