// Runs a file's cases: `PROGRAM bug|clean NAME...`. Each first runs clean, to load its kernels.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CASE(name)                        \
    static void name();                   \
    static Case case_##name(#name, name); \
    static void name()
#define OK(call) expect_success(call, __FILE__, __LINE__)
#define EXPECT(truth) ((truth) ? (void)0 : fail(#truth, __FILE__, __LINE__))
// Reports at one line of one kernel fold into one, so a case that needs its own has its own copy.
#define OWN __LINE__

constexpr int COUNT = 100, BYTES = COUNT * sizeof(int), OLD = 7, NEW = 9;

bool bug;
const char *program;
cudaStream_t busy, idle;  // non-blocking
cudaEvent_t event;
int *out;                 // pinned, with room for 1024
volatile int *released;   // pinned

template <int = 0> __global__ void fill(int *data, int value) {
    data[threadIdx.x] = value;  // <- access fill
}

template <int = 0> __global__ void copy_out(const int *data, int *to) {
    to[threadIdx.x] = data[threadIdx.x];  // <- access copy_out
}

__global__ void point(int **table, int *data) { *table = data; }

template <int = 0> __global__ void through(int **table, int at) {
    (*table)[at] = NEW;  // <- access through
}

__global__ void wait_for(volatile int *flag, uint64_t nanoseconds) {
    uint64_t start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        __nanosleep(10000);
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (!*flag && now - start < nanoseconds);
}

inline void fail(const char *what, const char *file, int line) {
    printf("wrong at %s:%d: %s\n", file, line, what);
    if (released) *released = 1;
    exit(3);
}

inline void expect_success(cudaError_t status, const char *file, int line) {
    if (status) fail(cudaGetErrorName(status), file, line);
}

inline void hold_briefly(cudaStream_t stream) { wait_for<<<1, 1, 0, stream>>>(released, 30000000); }

// A bug's stream is held until `finish`. A clean case may wait for it before then.
inline void hold(cudaStream_t stream) {
    wait_for<<<1, 1, 0, stream>>>(released, bug ? 3000000000 : 30000000);
}

inline void finish() {
    *released = 1;
    OK(cudaDeviceSynchronize());
    OK(cudaGetLastError());
    *released = 0;
}

inline void expect_out(int value) {
    finish();
    for (int i = 0; i < COUNT; i++) EXPECT(bug || out[i] == value);
    memset(out, 0, BYTES);
}

inline cudaStream_t new_stream(const char *name, unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    printf("%s is stream %p\n", name, (void *)stream);
    return stream;
}

inline void order(cudaStream_t first, cudaStream_t second) {
    OK(cudaEventRecord(event, first));
    OK(cudaStreamWaitEvent(second, event));
}

inline void begin_capture(cudaStream_t stream = idle) {
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
    cudaGraphExec_t exec;
    OK(cudaGraphInstantiate(&exec, graph, flags));
    return exec;
}

inline cudaGraphExec_t end_capture(cudaStream_t stream = idle, unsigned long long flags = 0) {
    cudaGraph_t graph;
    OK(cudaStreamEndCapture(stream, &graph));
    return instantiate(graph, flags);
}

inline cudaGraph_t new_graph() {
    cudaGraph_t graph;
    OK(cudaGraphCreate(&graph, 0));
    return graph;
}

struct Case {
    static inline Case *last;
    const char *name;
    void (*run)();
    Case *previous;
    Case(const char *name, void (*run)()) : name(name), run(run), previous(last) { last = this; }
};

inline int run_cases(int count, char **arguments) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    program = arguments[0];
    busy = new_stream("busy"), idle = new_stream("idle");
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    OK(cudaMallocHost(&out, 1024 * sizeof(int)));
    OK(cudaMallocHost((void **)&released, sizeof(int)));
    // Freed blocks stay mapped, so that a bug does not end the process.
    cudaMemPool_t pool;
    uint64_t all = UINT64_MAX;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
    // A first launch would stall the host between a use and the reuse.
    fill<<<1, COUNT, 0, idle>>>(out, 0);
    copy_out<<<1, COUNT, 0, idle>>>(out + COUNT, out + 2 * COUNT);
    hold(idle);
    finish();
    for (int i = 2; i < count; i++) {
        printf("started %s\n", arguments[i]);
        Case *found = Case::last;
        while (found && strcmp(found->name, arguments[i])) found = found->previous;
        EXPECT(found);
        alarm(20);
        for (int round = 0; round < 2; round++) {
            bug = round && !strcmp(arguments[1], "bug");
            found->run();
            finish();
        }
        printf("finished %s\n", arguments[i]);
    }
    return 0;
}
