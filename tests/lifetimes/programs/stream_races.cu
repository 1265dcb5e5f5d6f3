// A cudaMallocAsync block is put to new use while another stream has yet to use it.
#include <cuda.h>

#include "cases.cuh"
#include "races.cuh"

// expect: use-after-free kernel=copy_out streams=busy,idle reuser=fill size=400
CASE(free_on_idle_stream) {
    int *block = old_block(), *other;
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    OK(cudaFreeAsync(block, bug ? idle : busy));  // <- freed
    OK(cudaMallocAsync(&other, BYTES, idle));
    overwrite(other);
    expect_out(OLD);
}

// expect: use-after-free kernel=none streams=busy,idle reuser=fill
CASE(old_use_is_a_copy) {
    int *block = old_block();
    hold(busy);
    OK(cudaMemcpyAsync(out, block, BYTES, cudaMemcpyDeviceToHost, busy));  // <- use
    if (!bug) order(busy, idle);
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=none streams=busy,idle reuser=fill
CASE(old_use_is_a_fill) {
    int *block = old_block();
    hold(busy);
    OK(cudaMemsetAsync(block, 0, BYTES, busy));  // <- use
    if (!bug) order(busy, idle);
    block = reallocate(block);
    fill<<<1, COUNT, 0, idle>>>(block, NEW);  // <- reuse
    finish();
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    OK(cudaFreeAsync(block, idle));
    expect_out(NEW);
}

// expect: use-after-free kernel=copy_out streams=busy,idle reuser=none
CASE(new_use_is_a_copy) {
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    if (!bug) order(busy, idle);
    block = reallocate(block);
    OK(cudaMemcpyAsync(block, out + COUNT, BYTES, cudaMemcpyHostToDevice, idle));  // <- reuse
    OK(cudaFreeAsync(block, idle));
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle reuser=none
CASE(new_use_is_a_fill) {
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    if (!bug) order(busy, idle);
    block = reallocate(block);
    OK(cudaMemsetAsync(block, 0, BYTES, idle));  // <- reuse
    OK(cudaFreeAsync(block, idle));
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(event_recorded_too_early) {
    int *block = old_block();
    hold(busy);
    if (bug) OK(cudaEventRecord(event, busy));
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    if (!bug) OK(cudaEventRecord(event, busy));
    OK(cudaStreamWaitEvent(idle, event));
    reuse(block);
    expect_out(OLD);
}

// expect: quiet
CASE(wait_after_the_free) {
    int *block = old_block(), *other;
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);
    OK(cudaFreeAsync(block, idle));
    order(busy, idle);
    OK(cudaMallocAsync(&other, BYTES, idle));
    EXPECT(other == block);
    overwrite(other);
    expect_out(OLD);
}

// expect: quiet
CASE(wait_after_the_new_allocation) {
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);
    block = reallocate(block);
    order(busy, idle);
    overwrite(block);
    expect_out(OLD);
}

// The stream has more to do after the event, so only the event tells that the use is over.
// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(polled_event) {
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    OK(cudaEventRecord(event, busy));
    hold(busy);
    while (cudaEventQuery(event) == cudaErrorNotReady && !bug) continue;
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(polled_stream) {
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    while (cudaStreamQuery(busy) == cudaErrorNotReady && !bug) continue;
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=per-thread,per-thread
CASE(per_thread_streams_of_two_threads) {
    int *block = old_block();
    hold(cudaStreamPerThread);
    copy_out<<<1, COUNT, 0, cudaStreamPerThread>>>(block, out);  // <- use
    OK(cudaEventRecord(event, cudaStreamPerThread));
    in_another_thread([=] {
        if (!bug) OK(cudaStreamWaitEvent(cudaStreamPerThread, event));
        reuse(block, cudaStreamPerThread);
    });
    expect_out(OLD);
}

// expect: quiet
CASE(legacy_stream_of_two_threads) {
    int *block = old_block();
    hold(0);
    copy_out<<<1, COUNT>>>(block, out);
    in_another_thread([=] { reuse(block, cudaStreamLegacy); });
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,default
CASE(legacy_waits_for_blocking_streams) {
    int *block = old_block();
    cudaStream_t stream = bug ? busy : new_stream("blocking", cudaStreamDefault);
    hold(stream);
    copy_out<<<1, COUNT, 0, stream>>>(block, out);  // <- use
    reuse(block, 0);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=default,idle
CASE(blocking_streams_wait_for_legacy) {
    int *block = old_block();
    cudaStream_t stream = bug ? idle : new_stream("blocking", cudaStreamDefault);
    hold(0);
    copy_out<<<1, COUNT>>>(block, out);  // <- use
    reuse(block, stream);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=first,second
CASE(legacy_between_blocking_streams) {
    int *block = old_block();
    cudaStream_t first = new_stream("first", cudaStreamDefault);
    cudaStream_t second = new_stream("second", cudaStreamDefault);
    hold(first);
    copy_out<<<1, COUNT, 0, first>>>(block, out);  // <- use
    if (!bug) fill<<<1, 1>>>(out + COUNT, 0);
    reuse(block, second);
    expect_out(OLD);
}

static void use_and_call_back(bool has_more_to_do) {
    static std::atomic<bool> told;
    told = false;
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);
    OK(cudaLaunchHostFunc(busy, [](void *) { told = true; }, nullptr));
    if (has_more_to_do) hold(busy);
    while (!told && !bug) continue;
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(host_callback) {
    use_and_call_back(false);  // <- use
}

// expect: quiet
CASE(host_callback_of_a_stream_that_stays_busy) { use_and_call_back(true); }

static void use_and_set_flag(bool has_more_to_do) {
    volatile int *flag = out + COUNT;
    *flag = 0;
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);
    fill<<<1, 1, 0, busy>>>(out + COUNT, 1);
    if (has_more_to_do) hold(busy);
    while (!*flag && !bug) continue;
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(flag_in_mapped_memory) {
    use_and_set_flag(false);  // <- use
}

// expect: quiet
CASE(flag_of_a_stream_that_stays_busy) { use_and_set_flag(true); }

static auto value_call(const char *name) {
    void *function;
    OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return (CUresult (*)(CUstream, CUdeviceptr, cuuint32_t, unsigned))function;
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(stream_values) {
    auto write = value_call("cuStreamWriteValue32"), wait = value_call("cuStreamWaitValue32");
    int *block = old_block(), *word;
    OK(cudaMalloc(&word, sizeof *word));
    OK(cudaMemset(word, 0, sizeof *word));
    finish();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    EXPECT(!write(busy, (CUdeviceptr)word, 1, 0));
    if (!bug) EXPECT(!wait(idle, (CUdeviceptr)word, 1, CU_STREAM_WAIT_VALUE_GEQ));
    reuse(block);
    expect_out(OLD);
}

// A pool that hands one stream's freed block to another makes that one wait for the free.
// expect: quiet
CASE(pool_orders_its_own_reuse) {
    for (size_t bytes : {size_t(BYTES), size_t(32) << 20, size_t(256) << 20}) {
        cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
        properties.location = {cudaMemLocationTypeDevice, 0};
        cudaMemPool_t pool;
        int *block, *other;
        OK(cudaMemPoolCreate(&pool, &properties));
        OK(cudaMallocFromPoolAsync(&block, bytes, pool, busy));
        fill<<<1, COUNT, 0, busy>>>(block, OLD);
        hold(busy);
        copy_out<<<1, COUNT, 0, busy>>>(block, out);
        OK(cudaFreeAsync(block, busy));
        OK(cudaMallocFromPoolAsync(&other, bytes, pool, idle));
        printf("the pool %s %zu bytes\n", other == block ? "reused" : "did not reuse", bytes);
        overwrite(other);
        expect_out(OLD);
        OK(cudaMemPoolDestroy(pool));
    }
}

// expect: quiet
CASE(forks_and_joins_in_a_capture) {
    begin_capture();
    for (int turn = 0; turn < 3; turn++) {
        int *block;
        OK(cudaMallocAsync(&block, BYTES, idle));
        fill<<<1, COUNT, 0, idle>>>(block, OLD + turn);
        order(idle, busy);
        copy_out<<<1, COUNT, 0, busy>>>(block, out);
        order(busy, idle);
        OK(cudaFreeAsync(block, idle));
    }
    cudaGraphExec_t exec = end_capture();
    for (cudaStream_t stream : {idle, busy, idle}) OK(cudaGraphLaunch(exec, stream));
    expect_out(OLD + 2);
}

// expect: use-after-free streams=busy,idle
CASE(event_record_node) {
    int *block = old_block();
    begin_capture(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);
    OK(cudaEventRecordWithFlags(event, busy, cudaEventRecordExternal));
    cudaGraphExec_t exec = end_capture(busy);
    OK(cudaGraphUpload(exec, busy));
    hold(busy);
    OK(cudaGraphLaunch(exec, busy));  // <- use
    if (!bug) OK(cudaStreamWaitEvent(idle, event));
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(event_wait_node) {
    int *block = old_block();
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t node;
    OK(cudaGraphAddEventWaitNode(&node, graph, nullptr, 0, event));
    cudaGraphExec_t exec = instantiate(graph);
    OK(cudaEventRecord(event, busy));
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    if (!bug) OK(cudaEventRecord(event, busy));
    OK(cudaGraphLaunch(exec, idle));
    reuse(block);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out streams=destroyed,idle
CASE(destroyed_stream) {
    int *block = old_block();
    cudaStream_t stream = new_stream("destroyed");
    hold(stream);
    copy_out<<<1, COUNT, 0, stream>>>(block, out);  // <- use
    OK(cudaEventRecord(event, stream));
    OK(cudaStreamDestroy(stream));
    if (!bug) OK(cudaStreamWaitEvent(idle, event));
    reuse(block);
    expect_out(OLD);
}

// The new stream may well get the old one's handle.
// expect: use-after-free kernel=copy_out streams=destroyed,successor
CASE(successor_of_a_destroyed_stream) {
    int *block = old_block();
    cudaStream_t stream = new_stream("destroyed");
    hold(stream);
    copy_out<<<1, COUNT, 0, stream>>>(block, out);  // <- use
    OK(cudaEventRecord(event, stream));
    OK(cudaStreamDestroy(stream));
    stream = new_stream("successor");
    if (!bug) OK(cudaStreamWaitEvent(stream, event));
    reuse(block, stream);
    expect_out(OLD);
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
