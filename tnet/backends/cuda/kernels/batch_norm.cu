// Batch normalisation around its column sums. Rows outside the data set enter no statistics.

extern "C" __global__ void count_inside(Matrix<const Index> frames, Matrix<float> count) {
  float inside = 0.f;
  for (Index row = threadIdx.x; row < frames.rows * frames.columns; row += blockDim.x)
    inside += frame_of(frames, row) >= 0;
  inside = block_sum(inside);
  if (threadIdx.x == 0) count[0] = inside;
}

extern "C" __global__ void batch_moments(Matrix<float> running_mean, Matrix<float> running_variance,
                                         Matrix<float> shift, Matrix<float> scale, Matrix<const double> sums,
                                         Matrix<const float> inside, Index positions, double rate_a_row,
                                         double epsilon) {
  for_each(1, shift.columns, [&](Index, Index channel) {
    double mean = running_mean[channel], variance = running_variance[channel];
    if (sums) {
      const double count = fmax(1., double(inside[0]) * positions), rate = rate_a_row * inside[0];
      mean = sums(0, channel) / count;
      variance = sums(1, channel) / count - mean * mean;
      if (variance < 0) variance = 0;
      running_mean[channel] += rate * (mean - running_mean[channel]);
      running_variance[channel] += rate * (variance * count / fmax(1., count - 1) - running_variance[channel]);
    }
    shift[channel] = -mean;
    scale[channel] = 1 / sqrt(variance + epsilon);
  });
}

extern "C" __global__ void batch_norm_gradient(ByRow<const A> normalized, ByRow<B> out, ByRow<const B> dy,
                                               Matrix<const double> sums, Matrix<const Index> frames,
                                               Matrix<const float> inside, Matrix<const float> scale,
                                               Matrix<const float> gain) {
  const unsigned channels = gain.columns;
  const float share = 1.f / fmaxf(1.f, inside[0] * (out.columns / channels));
  for_each_run(out.rows, out.columns, [&](Index row, unsigned column) {
    if (frame_of(frames, row) < 0) return out.store(row, column, Run{});
    const Run values = normalized.load(row, column), errors = dy.load(row, column);
    const Run scales = scale.load_repeated(column, 1.f), gains = gain.load_repeated(column, 1.f);
    unsigned channel = column % channels;
    out.store(row, column, run_of([&](int place) {
      const float common = share * (float(sums(0, channel)) + values[place] * float(sums(1, channel)));
      if (++channel == channels) channel = 0;
      return scales[place] * gains[place] * (errors[place] - common);
    }));
  });
}
