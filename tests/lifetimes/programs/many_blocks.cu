// The last of more than 600,000 live blocks has bounds too.
#include "cases.cuh"

static int *last_block() {
    static int *block;
    static int made;
    for (; made < 620000; made++) OK(cudaMallocAsync(&block, BYTES, idle));  // <- buffer
    return block;
}

// expect: out-of-bounds kernel=fill size=400 count=1
CASE(as_an_argument) {
    int *block = last_block();
    fill<<<1, COUNT + bug, 0, idle>>>(block, OLD);  // <- use
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    expect_out(OLD);
}

// expect: out-of-bounds kernel=through size=400 count=1
CASE(as_a_loaded_pointer) {
    int *block = last_block(), **table;
    OK(cudaMalloc(&table, sizeof *table));
    fill<<<1, COUNT - 1, 0, idle>>>(block, NEW);
    point<<<1, 1, 0, idle>>>(table, block);
    through<<<1, 1, 0, idle>>>(table, COUNT - 1 + bug);  // <- use
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    expect_out(NEW);
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
