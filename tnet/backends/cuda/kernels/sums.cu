// Sums of columns or of rows, without atomics. Each row of the grid adds its slice of the terms into one row
// of `out`; where there are several, a second launch adds those up. `over_sums` chooses the geometry.

constexpr int THREADS = 256;

template <bool BY_ROWS>
__device__ void sums(Matrix<const A> x, Matrix<const A> times, Matrix<B> out, B keep, B scale) {
  __shared__ B partial[THREADS];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  // `sharing` threads, `spacing` apart, work on each of the block's `apart` sums.
  const unsigned sharing = BY_ROWS ? blockDim.x : blockDim.y, share = BY_ROWS ? threadIdx.x : threadIdx.y;
  const unsigned apart = THREADS / sharing, spacing = BY_ROWS ? 1 : blockDim.x;
  const Index terms = BY_ROWS ? x.columns : x.rows, start = blockIdx.y * sharing + share, stride = gridDim.y * sharing;
  for (Index first = Index(blockIdx.x) * apart; first < out.columns; first += Index(gridDim.x) * apart) {
    const Index own = first + (BY_ROWS ? threadIdx.y : threadIdx.x);
    auto term = [&](Matrix<const A> of, Index at) { return B(BY_ROWS ? of(own, at) : of(at, own)); };
    B sum = 0;
    if (own < out.columns && times) {
#pragma unroll 8
      for (Index at = start; at < terms; at += stride) sum += term(x, at) * term(times, at);
    } else if (own < out.columns) {
#pragma unroll 8
      for (Index at = start; at < terms; at += stride) sum += term(x, at);
    }
    partial[thread] = sum;
    for (unsigned half = sharing / 2; half; half /= 2) {
      __syncthreads();
      if (share < half) partial[thread] += partial[thread + half * spacing];
    }
    if (share == 0 && own < out.columns) {
      B& result = out(blockIdx.y, own);
      result = keep == 0 ? scale * partial[thread] : keep * result + scale * partial[thread];
    }
    if (sharing > 1) __syncthreads();
  }
}

extern "C" __global__ void column_sums(Matrix<const A> x, Matrix<const A> times, Matrix<B> out, double keep,
                                       double scale) {
  sums<false>(x, times, out, keep, scale);
}

extern "C" __global__ void row_sums(Matrix<const A> x, Matrix<const A> times, Matrix<B> out, double keep,
                                    double scale) {
  sums<true>(x, times, out, keep, scale);
}
