// Sums of columns or of rows, without atomics. A job's blocks form a grid with a row for each row of `out`, which
// gets the sums of one slice of the terms. Its threads form rows of `width`. `over_sums` chooses both.

constexpr int THREADS = 256;

// Groups of `sharing` threads that lie `spacing` apart each add up their values. The thread whose `place` is 0 gets
// its group's sum.
__device__ inline B group_sum(B value, unsigned place, unsigned sharing, unsigned spacing) {
  __shared__ B partial[THREADS];
  if (sharing == 1) return value;
  partial[threadIdx.x] = value;
  for (unsigned half = sharing / 2; half; half /= 2) {
    __syncthreads();
    if (place < half) partial[threadIdx.x] = value += partial[threadIdx.x + half * spacing];
  }
  __syncthreads();  // before the next call overwrites what is being read
  return value;
}

template <bool BY_ROWS>
__device__ void sums(Share share, Matrix<const A> x, Matrix<const A> times, Matrix<B> out, B keep, B scale, unsigned width) {
  const unsigned across = unsigned(share.blocks) / unsigned(out.rows), slice = unsigned(share.block) / across;
  const unsigned thread_x = threadIdx.x % width, thread_y = threadIdx.x / width;
  // `sharing` threads, `spacing` apart, work on each of the block's `apart` sums.
  const unsigned sharing = BY_ROWS ? width : THREADS / width, place = BY_ROWS ? thread_x : thread_y;
  const unsigned apart = THREADS / sharing, spacing = BY_ROWS ? 1 : width;
  const Index terms = BY_ROWS ? x.columns : x.rows, start = slice * sharing + place, stride = out.rows * sharing;
  for (Index first = Index(unsigned(share.block) % across) * apart; first < out.columns; first += Index(across) * apart) {
    const Index index = first + (BY_ROWS ? thread_y : thread_x);
    auto term = [&](Matrix<const A> of, Index at) { return B(BY_ROWS ? of(index, at) : of(at, index)); };
    B sum = 0;
    if (index < out.columns && times) {
#pragma unroll 8
      for (Index at = start; at < terms; at += stride) sum += term(x, at) * term(times, at);
    } else if (index < out.columns) {
#pragma unroll 8
      for (Index at = start; at < terms; at += stride) sum += term(x, at);
    }
    sum = group_sum(sum, place, sharing, spacing);
    if (place == 0 && index < out.columns)
      out(slice, index) = keep == 0 ? scale * sum : fma(keep, out(slice, index), scale * sum);
  }
}

__device__ inline void column_sums(Share share, Matrix<const A> x, Matrix<const A> times, Matrix<B> out, double keep,
                                   double scale, Index width) {
  sums<false>(share, x, times, out, keep, scale, width);
}

__device__ inline void row_sums(Share share, Matrix<const A> x, Matrix<const A> times, Matrix<B> out, double keep,
                                double scale, Index width) {
  sums<true>(share, x, times, out, keep, scale, width);
}
