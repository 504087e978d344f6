// Loss, accuracy and derivative in one launch, with one block of threads for each row.

// The targets of this block's row, whichever way the corpus stores them.
struct RowTargets {
  Matrix<const int> ids;
  Matrix<const float> values;
  Index frame;
  float weight;

  __device__ RowTargets(Matrix<const Index> frames, Matrix<const int> ids, Matrix<const float> values,
                        Matrix<const float> weights)
      : ids(ids), values(values), frame(frame_of(frames, blockIdx.x)) {
    bool any = frame >= 0 && !ids;
    for (Index entry = 0; frame >= 0 && entry < ids.columns; ++entry) any |= ids(frame, entry) >= 0;
    weight = !any ? 0.f : weights ? weights[frame] : 1.f;
    if (frame < 0) frame = 0;
  }
  __device__ float operator[](Index column) const {
    if (!ids) return values ? values(frame, column) : 0.f;
    float target = 0.f;
    for (Index entry = 0; entry < ids.columns; ++entry)
      if (ids(frame, entry) == column) target += values ? values(frame, entry) : 1.f;
    return target;
  }
};

// A maximum and where it is; the first of equals wins.
struct Best {
  float value;
  int column;
};
constexpr int NOWHERE = 0x7fffffff;

__device__ inline Best better(Best a, Best b) {
  return b.value > a.value || (b.value == a.value && b.column < a.column) ? b : a;
}

struct Survey {
  Best output, target;
  float sum;
};

__device__ inline Survey empty_survey() { return {{LOWEST, NOWHERE}, {LOWEST, NOWHERE}, 0.f}; }

__device__ inline Survey merge(Survey a, Survey b) {
  return {better(a.output, b.output), better(a.target, b.target), a.sum + b.sum};
}

extern "C" __global__ void cross_entropy(Matrix<const A> logits, Matrix<B> gradient, Matrix<const Index> frames,
                                         Matrix<const int> ids, Matrix<const float> values,
                                         Matrix<const float> weights, Matrix<double> totals,
                                         Matrix<const float> bias, Matrix<const Index> bounds, Index judge_blocks) {
  const Index row = blockIdx.x;
  const RowTargets targets(frames, ids, values, weights);
  auto logit = [&](int column) { return logits(row, column) + bias.repeated(column, 0.f); };
  Survey overall = empty_survey();
  float loss = 0.f;
  int correct = 0, judged = 0;
  for (Index block = 0; block + 1 < bounds.columns; ++block) {
    const int first = bounds[block] + threadIdx.x, end = bounds[block + 1];
    Survey survey = empty_survey();
    for (int column = first; column < end; column += blockDim.x) {
      const float target = targets[column];
      survey = merge(survey, {{logit(column), column}, {target, column}, target});
    }
    survey = block_reduce(survey, [](Survey a, Survey b) { return merge(a, b); });
    const float peak = survey.output.value, mass = survey.sum;

    float partition = 0.f, agreement = 0.f;
    for (int column = first; column < end; column += blockDim.x) {
      const float shifted = logit(column) - peak;
      partition += expf(shifted);
      agreement += targets[column] * shifted;
    }
    partition = block_sum(partition);
    loss += mass * logf(partition) - block_sum(agreement);

    if (gradient)
      for (int column = first; column < end; column += blockDim.x)
        gradient(row, column) = targets.weight * (mass / partition * expf(logit(column) - peak) - targets[column]);

    judged += mass > 0.f;
    correct += mass > 0.f && survey.output.column == survey.target.column;
    survey.output.value = 1.f / partition;  // blocks are compared by probability, not by logit
    overall = merge(overall, survey);
  }
  if (!judged) return;
  if (judge_blocks) add_to_totals(totals, targets.weight, loss, correct, judged);
  else add_to_totals(totals, targets.weight, loss, overall.output.column == overall.target.column, 1);
}

extern "C" __global__ void squared_error(Matrix<const A> y, Matrix<B> gradient, Matrix<const Index> frames,
                                         Matrix<const int> ids, Matrix<const float> values,
                                         Matrix<const float> weights, Matrix<double> totals, Index log_loss) {
  const Index row = blockIdx.x;
  const RowTargets targets(frames, ids, values, weights);
  Survey survey = empty_survey();
  for (int column = threadIdx.x; column < y.columns; column += blockDim.x) {
    const float output = y(row, column), target = targets[column], error = output - target;
    const float loss = log_loss ? -target * logf(output + 1e-20f) : error * error;
    survey = merge(survey, {{output, column}, {target, column}, loss});
    if (gradient) gradient(row, column) = targets.weight * error;
  }
  survey = block_reduce(survey, [](Survey a, Survey b) { return merge(a, b); });
  add_to_totals(totals, targets.weight, survey.sum, survey.output.column == survey.target.column, 1);
}
