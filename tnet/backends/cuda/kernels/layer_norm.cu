// Layer normalisation. The threads in one row of a block share a row of the matrix.

// The sum of `terms`, which gives a run for a column, over the columns of a row. Beyond the last row it is 0.
template <typename Terms>
__device__ float row_sum(Index row, Index rows, int columns, Terms terms) {
  float sum = 0.f;
  block_runs(0, row < rows ? columns : 0, [&](int column) {
    const Run run = terms(column);
    for_each_place([&](int place) { sum += column + place < columns ? run[place] : 0.f; });
  });
  return block_sum(sum);
}

extern "C" __global__ void layer_norm(ByRow<const A> x, ByRow<B> out, Matrix<const float> gain, ByRow<B> normalized,
                                      Matrix<float> scales, Matrix<const float> bias, double epsilon) {
  for_each_row(x.rows, [&](Index row) {
    const float mean = row_sum(row, x.rows, x.columns, [&](int column) { return x.load(row, column); }) / x.columns;
    const float squares = row_sum(row, x.rows, x.columns, [&](int column) {
      const Run values = x.load(row, column);
      return run_of([&](int place) { return (values[place] - mean) * (values[place] - mean); });
    });
    if (row >= x.rows) return;
    const float scale = 1.f / sqrtf(squares / x.columns + float(epsilon));
    if (threadIdx.x == 0) scales[row] = scale;
    block_runs(0, x.columns, [&](int column) {
      const Run values = x.load(row, column), gains = gain.load(0, column), biases = bias.load(0, column);
      const Run scaled = run_of([&](int place) { return (values[place] - mean) * scale; });
      normalized.store(row, column, scaled);
      out.store(row, column, run_of([&](int place) { return scaled[place] * gains[place] + biases[place]; }));
    });
  });
}

extern "C" __global__ void layer_norm_gradient(ByRow<const A> dy, ByRow<B> out, Matrix<const float> gain,
                                               ByRow<const A> normalized, Matrix<const float> scales) {
  for_each_row(dy.rows, [&](Index row) {
    const auto error_at = [&](int column) { return product(dy.load(row, column), gain.load(0, column)); };
    const auto along = [&](int column) { return product(error_at(column), normalized.load(row, column)); };
    const float mean = row_sum(row, dy.rows, dy.columns, error_at) / dy.columns;
    const float slope = row_sum(row, dy.rows, dy.columns, along) / dy.columns;
    if (row >= dy.rows) return;
    const float scale = scales[row];
    block_runs(0, dy.columns, [&](int column) {
      const Run errors = error_at(column), values = normalized.load(row, column);
      out.store(row, column, run_of([&](int place) { return (errors[place] - mean - values[place] * slope) * scale; }));
    });
  });
}
