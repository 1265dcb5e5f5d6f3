// A correct program of Thrust, CUB and cuBLAS calls, which checks its own results on the host.
// Usage: thrust_cub [ELEMENTS [ROUNDS]]. Results go to stdout, and the time of a round to stderr.
#include <cublas_v2.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/merge.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>
#include <vector>

using Keys = thrust::device_vector<unsigned>;

struct Odd {
    __host__ __device__ bool operator()(unsigned key) const { return key & 1; }
};
struct ByLowBits {  // a comparison of its own makes Thrust use its merge sort
    __host__ __device__ bool operator()(unsigned a, unsigned b) const { return (a << 20) < (b << 20); }
};
struct Small {  // small enough for cuBLAS's sums to be exact
    __host__ __device__ float operator()(unsigned key) const { return float(key >> 29); }
};

static void require(bool ok, const char *what) {
    if (ok) return;
    printf("%s: WRONG (%s)\n", what, cudaGetErrorString(cudaGetLastError()));
    exit(3);
}

template <class T> static T *raw(thrust::device_vector<T> &vector) { return vector.data().get(); }

template <class T>
static void compare(const char *what, const thrust::device_vector<T> &got, const std::vector<T> &want) {
    std::vector<T> copy(want.size());
    thrust::copy_n(got.begin(), want.size(), copy.begin());
    require(copy == want, what);
    printf("%s: right, %zu elements\n", what, want.size());
}

// Gives CUB exactly the scratch space that it asks for.
template <class Call> static void with_scratch(const char *what, Call call) {
    size_t bytes = 0;
    void *scratch = nullptr;
    require(call(scratch, bytes) == cudaSuccess, what);
    require(cudaMalloc(&scratch, bytes) == cudaSuccess, what);
    require(call(scratch, bytes) == cudaSuccess, what);
    require(cudaFree(scratch) == cudaSuccess, what);
}

struct Work {
    static constexpr int side = 256;
    int n;
    Keys input, sorted, by_low_bits, sums, odd, merged, cub_sorted, cub_sums, cub_odd;
    thrust::device_vector<int> cub_count;
    thrust::device_vector<float> small, product;
    cublasHandle_t blas;

    explicit Work(const std::vector<unsigned> &keys)
        : n(keys.size()), input(keys), sorted(n), by_low_bits(n), sums(n), odd(n), merged(2 * n),
          cub_sorted(n), cub_sums(n), cub_odd(n), cub_count(1), small(n), product(side * side) {
        require(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS, "cublasCreate");
    }
    ~Work() { cublasDestroy(blas); }

    void round() {
        sorted = input;
        thrust::sort(sorted.begin(), sorted.end());
        by_low_bits = input;
        thrust::stable_sort(by_low_bits.begin(), by_low_bits.end(), ByLowBits());
        thrust::inclusive_scan(input.begin(), input.end(), sums.begin());
        thrust::copy_if(input.begin(), input.end(), odd.begin(), Odd());
        thrust::transform(input.begin(), input.end(), small.begin(), Small());
        with_scratch("cub sort", [&](void *scratch, size_t &bytes) {
            return cub::DeviceRadixSort::SortKeys(scratch, bytes, raw(input), raw(cub_sorted), n);
        });
        with_scratch("cub scan", [&](void *scratch, size_t &bytes) {
            return cub::DeviceScan::InclusiveSum(scratch, bytes, raw(input), raw(cub_sums), n);
        });
        with_scratch("cub select", [&](void *scratch, size_t &bytes) {
            return cub::DeviceSelect::If(scratch, bytes, raw(input), raw(cub_odd), raw(cub_count), n, Odd());
        });
        thrust::merge(sorted.begin(), sorted.end(), cub_sorted.begin(), cub_sorted.end(), merged.begin());
        const float one = 1, zero = 0;
        cublasStatus_t status = cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one,
                                            raw(small), side, raw(small), side, &zero, raw(product), side);
        require(status == CUBLAS_STATUS_SUCCESS && cudaDeviceSynchronize() == cudaSuccess, "round");
    }

    void verify(const std::vector<unsigned> &keys) const {
        std::vector<unsigned> want = keys, twice(2 * n), want_odd;
        std::sort(want.begin(), want.end());
        compare("thrust sort", sorted, want);
        compare("cub sort", cub_sorted, want);
        std::merge(want.begin(), want.end(), want.begin(), want.end(), twice.begin());
        compare("thrust merge", merged, twice);
        want = keys;
        std::stable_sort(want.begin(), want.end(), ByLowBits());
        compare("thrust merge sort", by_low_bits, want);
        std::partial_sum(keys.begin(), keys.end(), want.begin());
        compare("thrust scan", sums, want);
        compare("cub scan", cub_sums, want);
        std::copy_if(keys.begin(), keys.end(), std::back_inserter(want_odd), Odd());
        compare("thrust select", odd, want_odd);
        compare("cub select", cub_odd, want_odd);
        require(cub_count[0] == int(want_odd.size()), "cub select's count");
        std::vector<float> matrix(n), square(side * side);
        std::transform(keys.begin(), keys.end(), matrix.begin(), Small());
        compare("thrust transform", small, matrix);
        for (int column = 0; column < side; column++)
            for (int k = 0; k < side; k++)
                for (int row = 0; row < side; row++)
                    square[column * side + row] += matrix[k * side + row] * matrix[column * side + k];
        compare("cublas gemm", product, square);
    }
};

int main(int argc, char **argv) {
    int n = std::max(argc > 1 ? atoi(argv[1]) : 1000003, Work::side * Work::side);
    int rounds = std::max(argc > 2 ? atoi(argv[2]) : 1, 1);
    std::vector<unsigned> keys(n);
    unsigned long long state = 1;
    for (unsigned &key : keys) key = (state = state * 6364136223846793005ull + 1442695040888963407ull) >> 32;

    Work work(keys);
    work.round();  // loads the kernels
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < rounds; i++) work.round();
    std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    work.verify(keys);
    fprintf(stderr, "milliseconds a round: %.3f\n", elapsed.count() / rounds);
}
