// Kernels for the runtime's tests. A test finds a line by the marker in its comment.
extern "C" {

__global__ void poke(char* p, long long i)
{
    p[i] = 7;  // poke
}

__global__ void peek(int* out, const int* in, long long i)
{
    *out = in[i];  // peek
}

__global__ void poke_table(char** table, int row, long long i)
{
    table[row][i] = 7;  // poke_table
}

__global__ void touch_rows(char** table, const int* columns, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) table[i][columns[i]] = 1;
}

__global__ void axpy(float* y, const float* x, float a, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];  // axpy
}

__global__ void gather(int* out, const int* in, const int* index, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[index[i]];  // gather
}

__global__ void fill(int* out)
{
    out[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // fill
}

__global__ void keep(char** table, char* p)
{
    *table = p;
}

struct View {
    int size;
    int* data;
};

__global__ void fill_view(View view)
{
    if (threadIdx.x < view.size) view.data[threadIdx.x] = view.size;  // fill_view
}

__global__ void find_marker(const volatile int* p, int* out)
{
    int i = 0;
    while (p[i] != 42) i++;  // find_marker
    *out = i;
}

}
