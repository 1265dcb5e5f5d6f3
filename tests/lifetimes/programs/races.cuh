// The steps of a race for a stream-ordered block. Each case adds the old use and the ordering.
#include <atomic>
#include <thread>

// The thread never ends: the driver can hang once one has that freed a block in its own stream.
template <class Work> void in_another_thread(Work work) {
    std::atomic<bool> is_done{false};
    std::thread([&] {
        OK(cudaSetDevice(0));
        work();
        is_done = true;
        for (;;) pause();
    }).detach();
    while (!is_done) usleep(100);
}

inline int *old_block() {
    int *block;
    OK(cudaMallocAsync(&block, BYTES, idle));  // <- buffer
    fill<<<1, COUNT, 0, idle>>>(block, OLD);
    OK(cudaStreamSynchronize(idle));
    return block;
}

inline int *reallocate(int *block, cudaStream_t stream = idle) {
    int *successor;
    OK(cudaFreeAsync(block, stream));  // <- freed
    OK(cudaMallocAsync(&successor, BYTES, stream));
    EXPECT(successor == block);
    return successor;
}

inline void overwrite(int *block, cudaStream_t stream = idle) {
    fill<<<1, COUNT, 0, stream>>>(block, NEW);  // <- reuse
    OK(cudaFreeAsync(block, stream));
}

inline void reuse(int *block, cudaStream_t stream = idle) {
    overwrite(reallocate(block, stream), stream);
}
