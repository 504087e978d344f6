// Batch normalisation around its column sums. Rows outside the corpus enter no statistics.

extern "C" __global__ void count_inside(Matrix<const Index> frames, Matrix<float> count) {
  float own = 0.f;
  for (Index row = threadIdx.x; row < frames.rows * frames.columns; row += blockDim.x) own += frame_of(frames, row) >= 0;
  own = block_sum(own);
  if (threadIdx.x == 0) count[0] = own;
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

extern "C" __global__ void batch_norm_gradient(Matrix<const A> normalized, Matrix<B> out, Matrix<const B> dy,
                                               Matrix<const double> sums, Matrix<const Index> frames,
                                               Matrix<const float> inside, Matrix<const float> scale,
                                               Matrix<const float> gain) {
  const unsigned channels = gain.columns;
  const float share = 1.f / fmaxf(1.f, inside[0] * (out.columns / channels));
  for_each(out.rows, out.columns, [&](Index row, unsigned column) {
    const unsigned channel = column % channels;
    const float common = share * (float(sums(0, channel)) + normalized(row, column) * float(sums(1, channel)));
    out(row, column) = frame_of(frames, row) < 0 ? 0.f : scale[channel] * gain[channel] * (dy(row, column) - common);
  });
}
