// Prints a digest of the bits of each formula's results, which options such as --fmad change.
// In `bug`, the last thread stores one row too far.
// expect: clean=quiet bug=out-of-bounds
// launches: twins=1 unchecked=0
// build: -O3
// build: --fmad=false
// build: --use_fast_math
// build: --fmad=false -rdc=true
// build: --use_fast_math -arch=compute_75
#include <cstdio>
#include <cstring>

constexpr int ROWS = 256, FORMULAS = 9;

// Indices are loaded from memory, so the launch cannot be proved safe.
__global__ void compute(const float *in, const int *index, float *out, int shift) {
    int row = index[threadIdx.x];
    float a = in[row], b = in[(row + 1) % ROWS], product = a * b, sum = 0;
    product += in[(row + 2) % ROWS];  // a check lies between the product and its sum
    float quotient = b / a;
    quotient += in[index[(row + 3) % ROWS]];  // and fast math makes this a product too
    for (int i = 0; i < 16; i++) sum += in[index[i]] * a - b;
    float results[FORMULAS] = {
        product,       sum,           a / b,           sqrtf(a) * b + a, sinf(100 * a) + expf(b),
        a * 1e-39f + b * 1e-40f, powf(a, b), float(double(a) / 3 * b - a * b / 3), quotient,
    };
    for (int i = 0; i < FORMULAS; i++) out[(row + shift) * FORMULAS + i] = results[i];  // <- culprit
}

int main(int, char **argv) {
    static float host[ROWS];
    static int order[ROWS];
    static unsigned bits[ROWS][FORMULAS];
    for (int i = 0; i < ROWS; i++) order[i] = i, host[i] = 0.1f + (i * 7919 % 1009) / 317.0f;
    float *in, *out;
    int *index;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&index, sizeof order);
    cudaMalloc(&out, sizeof bits);
    cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemcpy(index, order, sizeof order, cudaMemcpyHostToDevice);
    compute<<<1, ROWS>>>(in, index, out, !strcmp(argv[1], "bug"));
    if (cudaError_t status = cudaMemcpy(bits, out, sizeof bits, cudaMemcpyDeviceToHost))
        return printf("wrong: %s\n", cudaGetErrorName(status)), 3;
    for (int formula = 0; formula < FORMULAS; formula++) {
        unsigned digest = 0;
        for (auto &row : bits) digest = digest * 16777619 ^ row[formula];
        printf("formula %d: %08x\n", formula, digest);
    }
    puts("ok");
}
