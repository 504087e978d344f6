// Column sums without atomics. Each row of the grid sums its share of the rows of x into one row of `out`;
// where there are several, a second launch adds those up.

constexpr int THREADS = 256;

extern "C" __global__ void column_sums(Matrix<const A> x, Matrix<const A> times, Matrix<B> out, float keep) {
  __shared__ B partial[THREADS];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (Index first = Index(blockIdx.x) * blockDim.x; first < x.columns; first += Index(gridDim.x) * blockDim.x) {
    const Index column = first + threadIdx.x;
    B sum = 0;
    if (column < x.columns)
      for (Index row = blockIdx.y * blockDim.y + threadIdx.y; row < x.rows; row += gridDim.y * blockDim.y)
        sum += times ? B(x(row, column)) * B(times(row, column)) : B(x(row, column));
    partial[thread] = sum;
    for (unsigned half = blockDim.y / 2; half; half /= 2) {
      __syncthreads();
      if (threadIdx.y < half) partial[thread] += partial[thread + half * blockDim.x];
    }
    if (threadIdx.y == 0 && column < x.columns) {
      B& result = out(blockIdx.y, column);
      result = keep == 0.f ? partial[thread] : keep * result + partial[thread];
    }
    __syncthreads();
  }
}
