// Sampled softmax. `ids` holds the samples, which all rows share, and then each row's label.

extern "C" __global__ void draw_candidates(Matrix<float> ids, Matrix<const Index> bounds, Matrix<const Index> key,
                                           Matrix<const Index> step, Matrix<const Index> frames,
                                           Matrix<const int> labels, Matrix<const float> weights) {
  const Index samples = ids.rows - frames.rows * frames.columns;
  for_each(ids.rows, 1, [&](Index entry, Index) {
    if (entry >= samples) {
      const Index frame = frame_of(frames, entry - samples);
      ids(entry, 0) = frame < 0 || (weights && weights[frame] <= 0.f) ? -1 : labels(frame, 0);
      return;
    }
    const Index word = random_word(step_key(key, step, -1), 0, entry);
    Index low = 0, high = bounds.columns - 1;
    while (low < high) {
      const Index middle = (low + high) / 2;
      if (bounds[middle] > word) high = middle;
      else low = middle + 1;
    }
    ids(entry, 0) = low;
  });
}

extern "C" __global__ void sampled_cross_entropy(Matrix<const A> logits, Matrix<B> gradient, Matrix<float> at_label,
                                                 Matrix<const float> bias, Matrix<const float> ids,
                                                 Matrix<const float> log_expected, Matrix<const Index> frames,
                                                 Matrix<const float> weights, Matrix<double> totals) {
  const Index row = blockIdx.x, samples = logits.columns, label = ids(samples + row, 0);
  const float weight = label < 0 ? 0.f : weights ? weights[frame_of(frames, row)] : 1.f;
  const float wanted = at_label[row] + (label < 0 ? 0.f : bias[label]);
  auto logit = [&](Index column) {
    const Index id = ids(column, 0);
    return id == label ? LOWEST : logits(row, column) + (bias[id] - log_expected[id]);
  };
  float peak = wanted, others = 0.f;
  for (Index column = threadIdx.x; column < samples; column += blockDim.x) peak = fmaxf(peak, logit(column));
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  for (Index column = threadIdx.x; column < samples; column += blockDim.x) others += expf(logit(column) - peak);
  others = block_sum(others);
  const float partition = others + expf(wanted - peak);
  for (Index column = threadIdx.x; column < samples; column += blockDim.x)
    gradient(row, column) = weight / partition * expf(logit(column) - peak);
  __syncthreads();  // every thread has read `at_label`
  if (threadIdx.x == 0) at_label[row] = -weight * others / partition;
  add_to_totals(totals, weight, logf(partition) + peak - wanted, 0, 0);
}
