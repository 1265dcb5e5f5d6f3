// Races in a build where stream 0 is each thread's own.
// build: --default-stream per-thread
#include "cases.cuh"
#include "races.cuh"

// expect: use-after-free kernel=copy_out streams=per-thread,per-thread
CASE(two_threads) {
    int *block = old_block();
    hold(0);
    copy_out<<<1, COUNT>>>(block, out);  // <- use
    OK(cudaEventRecord(event));
    in_another_thread([=] {
        if (!bug) OK(cudaStreamWaitEvent(0, event));
        reuse(block, 0);
    });
    expect_out(OLD);
}

// expect: quiet
CASE(one_stream_by_two_names) {
    int *block = old_block();
    hold(0);
    copy_out<<<1, COUNT>>>(block, out);
    reuse(block, cudaStreamPerThread);
    expect_out(OLD);
}

// expect: use-after-free kernel=none streams=per-thread,blocking
CASE(only_the_legacy_stream_waits_for_it) {
    int *block = old_block();
    cudaStream_t stream = bug ? new_stream("blocking", cudaStreamDefault) : cudaStreamLegacy;
    hold(0);
    OK(cudaMemcpyAsync(out, block, BYTES, cudaMemcpyDeviceToHost));  // <- use
    reuse(block, stream);
    expect_out(OLD);
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
