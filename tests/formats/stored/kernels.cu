extern "C" __global__ void fill(int* out, int n)
{
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        out[i] = i;
}

extern "C" __global__ void follow(int** table, int i)
{
    table[0][i] = 7;
}
