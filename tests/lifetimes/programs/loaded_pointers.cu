// A pointer that a kernel loads is judged as memory stood at the launch, or at the replay.
#include "cases.cuh"

constexpr int ROUNDS = 300;

static int **new_table() {
    int **table;
    OK(cudaMalloc(&table, sizeof *table));
    return table;
}

static void expect_last_is_new(int *block) {
    if (bug) return;
    OK(cudaMemcpyAsync(out, block + COUNT - 1, sizeof(int), cudaMemcpyDeviceToHost, idle));
    finish();
    EXPECT(*out == NEW);
    *out = 0;
}

// expect: out-of-bounds kernel=through size=400 count=1
CASE(reused_while_the_kernel_is_queued) {
    int **table = new_table(), *block;
    for (int round = 0; round < 3; round++) {
        if (round == 1) hold(idle);
        OK(cudaMallocAsync(&block, BYTES, idle));  // <- buffer
        point<<<1, 1, 0, idle>>>(table, block);
        through<OWN><<<1, 1, 0, idle>>>(table, COUNT - 1 + (bug && round == 1));  // <- use
        if (round == 2) expect_last_is_new(block);
        OK(cudaFreeAsync(block, idle));
    }
}

// A block's successor is often larger, so that the overflow would fit in it, and at times smaller.
static void loop(void (*kernel)(int **, int), bool is_device_behind) {
    int **table = new_table(), *block;
    for (int round = 1; round <= ROUNDS; round++) {
        int count = round == ROUNDS ? COUNT : 16 + round % 7 * 50;
        if (is_device_behind && round % 100 == 2) hold_briefly(idle);
        OK(cudaMallocAsync(&block, count * sizeof(int), idle));  // <- buffer
        point<<<1, 1, 0, idle>>>(table, block);
        kernel<<<1, 1, 0, idle>>>(table, count - 1 + bug);  // <- use
        if (round == ROUNDS) expect_last_is_new(block);
        OK(cudaFreeAsync(block, idle));
    }
}

// expect: out-of-bounds kernel=through count=300
CASE(every_round_of_a_loop) { loop(through<OWN>, false); }

// expect: out-of-bounds kernel=through count=300
CASE(every_round_with_the_device_behind) { loop(through<OWN>, true); }

// expect: use-after-free kernel=through size=400 count=1
CASE(freed_since_the_capture) {
    int **table = new_table(), *block;
    OK(cudaMalloc(&block, BYTES));  // <- buffer
    point<<<1, 1, 0, idle>>>(table, block);
    begin_capture();
    through<OWN><<<1, 1, 0, idle>>>(table, COUNT - 1);  // <- use
    cudaGraphExec_t exec = end_capture();
    OK(cudaGraphLaunch(exec, idle));
    finish();
    if (bug) OK(cudaFree(block));     // <- freed
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_last_is_new(block);
}

// expect: out-of-bounds kernel=through size=400 count=1
CASE(allocated_since_the_capture) {
    int **table = new_table(), *block;
    begin_capture();
    through<OWN><<<1, 1, 0, idle>>>(table, COUNT - 1 + bug);  // <- use
    cudaGraphExec_t exec = end_capture();
    OK(cudaMalloc(&block, BYTES));  // <- buffer
    point<<<1, 1, 0, idle>>>(table, block);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_last_is_new(block);
}

// Three replays are queued, each for another block at one address. Only the second is too small.
// expect: out-of-bounds kernel=through size=396 count=1
CASE(reused_while_the_replay_is_queued) {
    int **table = new_table(), *block;
    begin_capture();
    through<OWN><<<1, 1, 0, idle>>>(table, COUNT - 1);  // <- use
    cudaGraphExec_t exec = end_capture();
    hold(idle);
    for (int round = 0; round < 3; round++) {
        OK(cudaMallocAsync(&block, BYTES - (bug && round == 1) * sizeof(int), idle));  // <- buffer
        point<<<1, 1, 0, idle>>>(table, block);
        OK(cudaGraphLaunch(exec, idle));  // <- use
        if (round == 2) expect_last_is_new(block);
        OK(cudaFreeAsync(block, idle));
    }
}

// expect: out-of-bounds kernel=through size=400 count=3
CASE(temporary_of_the_graph) {
    int **table = new_table(), *block;
    begin_capture();
    OK(cudaMallocAsync(&block, BYTES, idle));  // <- buffer
    fill<<<1, COUNT, 0, idle>>>(block, NEW);
    point<<<1, 1, 0, idle>>>(table, block);
    through<OWN><<<1, 1, 0, idle>>>(table, COUNT - 1 + bug);  // <- use
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    OK(cudaFreeAsync(block, idle));
    cudaGraphExec_t exec = end_capture();
    for (int round = 0; round < 3; round++) OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_out(NEW);
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
