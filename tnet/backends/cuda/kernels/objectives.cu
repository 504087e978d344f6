// Loss, accuracy and derivative in one launch, with one block of threads for each row.

// The targets of this block's row, whichever way the data set stores them.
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
  __device__ Run load(int column) const {
    if (!ids && values) return values.load(frame, column);
    Run run = {};
    for (Index entry = 0; entry < ids.columns; ++entry) {
      const int label_place = ids(frame, entry) - column;
      const float share = values ? values(frame, entry) : 1.f;
      for_each_place([&](int place) { run[place] += place == label_place ? share : 0.f; });
    }
    return run;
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

struct Summary {
  Best output, target;
  float sum;
};

__device__ inline Summary empty_summary() { return {{LOWEST, NOWHERE}, {LOWEST, NOWHERE}, 0.f}; }

__device__ inline Summary merge(Summary a, Summary b) {
  return {better(a.output, b.output), better(a.target, b.target), a.sum + b.sum};
}

extern "C" __global__ void cross_entropy(Matrix<const A> logits, Matrix<B> gradient, Matrix<const Index> frames,
                                         Matrix<const int> ids, Matrix<const float> values,
                                         Matrix<const float> weights, Matrix<double> totals,
                                         Matrix<const float> bias, Matrix<const Index> bounds, Index accuracy_by_block) {
  const Index row = blockIdx.x;
  const RowTargets targets(frames, ids, values, weights);
  Summary overall = empty_summary();
  float loss = 0.f;
  int correct = 0, decisions = 0;
  for (Index block = 0; block + 1 < bounds.columns; ++block) {
    const int first = bounds[block], end = bounds[block + 1];
    // Calls body(column, logit, target) for each element of a run, and gives the results.
    auto over_run = [&](int column, auto body) {
      const Run given = logits.up_to(end).load(row, column), biases = bias.load_repeated(column, 0.f);
      const Run wanted = targets.load(column);
      return run_of([&](int place) {
        return column + place < end ? body(column + place, given[place] + biases[place], wanted[place]) : 0.f;
      });
    };
    Summary summary = empty_summary();
    block_runs(first, end, [&](int column) {
      over_run(column, [&](int index, float logit, float target) {
        summary = merge(summary, {{logit, index}, {target, index}, target});
        return 0.f;
      });
    });
    summary = block_reduce(summary, [](Summary a, Summary b) { return merge(a, b); });
    const float peak = summary.output.value, mass = summary.sum;

    float partition = 0.f, agreement = 0.f;
    block_runs(first, end, [&](int column) {
      over_run(column, [&](int, float logit, float target) {
        partition += expf(logit - peak);
        agreement += target * (logit - peak);
        return 0.f;
      });
    });
    partition = block_sum(partition);
    loss += mass * logf(partition) - block_sum(agreement);

    if (gradient)
      block_runs(first, end, [&](int column) {
        gradient.up_to(end).store(row, column, over_run(column, [&](int, float logit, float target) {
          return targets.weight * (mass / partition * expf(logit - peak) - target);
        }));
      });

    decisions += mass > 0.f;
    correct += mass > 0.f && summary.output.column == summary.target.column;
    summary.output.value = 1.f / partition;  // blocks are compared by probability, not by logit
    overall = merge(overall, summary);
  }
  if (!decisions) return;
  if (accuracy_by_block) add_to_totals(totals, targets.weight, loss, correct, decisions);
  else add_to_totals(totals, targets.weight, loss, overall.output.column == overall.target.column, 1);
}

extern "C" __global__ void squared_error(Matrix<const A> y, Matrix<B> gradient, Matrix<const Index> frames,
                                         Matrix<const int> ids, Matrix<const float> values,
                                         Matrix<const float> weights, Matrix<double> totals, Index log_loss) {
  const Index row = blockIdx.x;
  const RowTargets targets(frames, ids, values, weights);
  Summary summary = empty_summary();
  block_runs(0, y.columns, [&](int column) {
    const Run outputs = y.load(row, column), wanted = targets.load(column);
    const Run errors = run_of([&](int place) {
      const float output = outputs[place], target = wanted[place], error = output - target;
      const float loss = log_loss ? -target * logf(output + 1e-20f) : error * error;
      const int index = column + place;
      if (index < y.columns) summary = merge(summary, {{output, index}, {target, index}, loss});
      return targets.weight * error;
    });
    if (gradient) gradient.store(row, column, errors);
  });
  summary = block_reduce(summary, [](Summary a, Summary b) { return merge(a, b); });
  add_to_totals(totals, targets.weight, summary.sum, summary.output.column == summary.target.column, 1);
}

// Changes the derivative of one label a row, in place.
extern "C" __global__ void smooth_and_weigh(Matrix<const A> dy, Matrix<B> out, Matrix<const Index> frames,
                                            Matrix<const int> ids, Matrix<const float> weights, double smoothing,
                                            Matrix<const float> class_weights) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    const Index frame = frame_of(frames, row), label = frame < 0 ? -1 : ids(frame, 0);
    if (label < 0) return;
    const float moved = float(smoothing) * (weights ? weights[frame] : 1.f);
    const float smoothed = float(dy(row, column)) + moved * ((column == label) - 1.f / out.columns);
    out(row, column) = smoothed * (class_weights ? class_weights[label] : 1.f);
  });
}

extern "C" __global__ void path_error(Matrix<const A> scores, Matrix<const float> occupancy,
                                      Matrix<const Index> frames, Matrix<const int> reach, Matrix<const Index> chosen,
                                      Matrix<const double> log_likelihoods, Index stride, Matrix<int> guesses,
                                      Matrix<double> totals, Matrix<B> gradient) {
  const Index row = blockIdx.x, chunk = row / frames.columns, frame = frame_of(frames, blockIdx.x);
  const double whole = log_likelihoods[chunk];
  const bool counts = frame >= 0 && chosen[chunk] >= 0 && !(whole < -1e300);  // a NaN must reach the loss
  Best best = {LOWEST, NOWHERE};
  for (int unit = threadIdx.x; unit < scores.columns; unit += blockDim.x) {
    const float score = scores(row, unit);
    best = better(best, {score, unit});
    if (gradient) gradient(row, unit) = counts ? expf(score) - occupancy(row, unit) : 0.f;
  }
  best = block_reduce(best, [](Best a, Best b) { return better(a, b); });
  if (threadIdx.x != 0 || frame < 0) return;
  guesses[frame] = best.column == NOWHERE ? 0 : best.column;
  if (!counts) return;
  if (row % frames.columns == 0) totals(row, LOSS) -= whole;
  totals(row, WEIGHT) += 1;
  totals(row, FRAMES) += reach(frame, 1) < stride ? reach(frame, 1) + 1 : stride;
}
