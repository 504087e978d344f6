// One block of threads for each row. `bounds` holds the first column of each softmax block, then the width.

extern "C" __global__ void softmax(Matrix<const A> x, Matrix<B> out, Matrix<const Index> bounds, Index logarithm) {
  const Index row = blockIdx.x;
  for (Index block = 0; block + 1 < bounds.columns; ++block) {
    const Index first = bounds[block] + threadIdx.x, end = bounds[block + 1];
    float peak = LOWEST, partition = 0.f;
    for (Index column = first; column < end; column += blockDim.x) peak = fmaxf(peak, x(row, column));
    peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
    for (Index column = first; column < end; column += blockDim.x) partition += expf(x(row, column) - peak);
    partition = block_sum(partition);
    for (Index column = first; column < end; column += blockDim.x) {
      const float shifted = x(row, column) - peak;
      out(row, column) = logarithm ? shifted - logf(partition) : expf(shifted) / partition;
    }
  }
}

extern "C" __global__ void softmax_gradient(Matrix<const A> y, Matrix<B> out, Matrix<const B> dy,
                                            Matrix<const Index> bounds) {
  const Index row = blockIdx.x;
  for (Index block = 0; block + 1 < bounds.columns; ++block) {
    const Index first = bounds[block] + threadIdx.x, end = bounds[block + 1];
    float dot = 0.f;
    for (Index column = first; column < end; column += blockDim.x) dot += y(row, column) * dy(row, column);
    dot = block_sum(dot);
    for (Index column = first; column < end; column += blockDim.x)
      out(row, column) = y(row, column) * (dy(row, column) - dot);
  }
}
