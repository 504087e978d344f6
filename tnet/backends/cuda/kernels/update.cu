// The optimiser's kernels. The learning rate is read from device memory, so one graph serves every step.

extern "C" __global__ void advance(Matrix<Index> step, Matrix<const float> rates, Matrix<float> rate) {
  rate[0] = rates[++step[0]];
}

// Each of the job's blocks leaves the sum of its squares in its own element of `out`.
__device__ inline void sum_squares(Share share, Matrix<const float> x, Matrix<double> out) {
  double sum = 0;
  job_runs(share, x.columns, [&](Index at) {
    const Run values = x.load(0, at);
    for_each_place([&](int place) { sum += double(values[place]) * values[place]; });
  });
  sum = block_sum(sum);
  if (threadIdx.x == 0) out[share.block] = sum;
}

extern "C" __global__ void clip_factor(Matrix<const double> squares, Matrix<float> out, double limit) {
  double sum = 0;
  for (Index part = threadIdx.x; part < squares.columns; part += blockDim.x) sum += squares[part];
  const double norm = sqrt(block_sum(sum));
  if (threadIdx.x == 0) out[0] = norm <= limit ? 1. : limit / norm;
}

struct Stride {
  float shrink, step;

  __device__ Stride(float rate, float step, float decay, bool decays_first = false)
      : shrink(rate * decay), step(rate * step * (decays_first ? 1.f : 1.f - shrink)) {}

  // The small terms are added first: 1 - shrink is often exactly 1 in float32.
  __device__ float moved(float value, float speed) const { return value - fmaf(step, speed, shrink * value); }
  __device__ void take(float& value, B& operand, float speed) const {
    value = moved(value, speed);
    if (sizeof(B) != sizeof(float)) operand = value;
  }
};

// Momentum (unless the gradient's product has applied it), step, decay and the bf16 copy in one pass.
__device__ inline void update(Share share, Matrix<float> values, Matrix<B> operand, Matrix<float> velocity,
                              Matrix<const float> gradients, Matrix<const float> rate, Matrix<const float> clip,
                              double step, double decay, double momentum, double limit, Index decays_first) {
  const Stride stride(rate[0], step, decay, decays_first);
  const float kept = momentum, factor = clip ? clip[0] : 1.f, most = limit;
  job_runs(share, values.columns, [&](Index at) {
    Run value = values.load(0, at), speed = velocity.load(0, at);
    const Run gradient = gradients ? gradients.load(0, at) : Run{};
    for_each_place([&](int place) {
      speed[place] = clipped(gradients ? fmaf(kept, speed[place], factor * gradient[place]) : speed[place], most);
      value[place] = stride.moved(value[place], speed[place]);
    });
    if (gradients || most != 0.f) velocity.store(0, at, speed);
    values.store(0, at, value);
    if (operand) operand.store(0, at, value);
  });
}

extern "C" __global__ void update_rows(Matrix<float> value, Matrix<B> operand, Matrix<const int> distinct,
                                       Matrix<const float> gradient, Matrix<const float> rate,
                                       Matrix<const float> clip, double step, double decay) {
  const Stride stride(rate[0], step, decay);
  const float factor = clip ? clip[0] : 1.f;
  for_each(gradient.rows, gradient.columns, [&](Index entry, Index column) {
    const int id = distinct[entry];
    if (id >= 0 && id < value.rows) stride.take(value(id, column), operand(id, column), factor * gradient(entry, column));
  });
}

extern "C" __global__ void sparsify(Matrix<float> value, Matrix<B> operand, Matrix<const float> mask,
                                    Matrix<const float> rate, double l1, double decay) {
  const Stride stride(rate[0], 0.f, decay);
  const float pull = rate[0] * float(l1);
  for_each(value.rows, value.columns, [&](Index row, Index column) {
    float& weight = value(row, column);
    weight = mask(row, column) == 0.f || fabsf(weight) <= pull ? 0.f : weight - copysignf(pull, weight);
    stride.take(weight, operand(row, column), 0.f);
  });
}

extern "C" __global__ void penalize(Matrix<float> value, Matrix<float> velocity, Matrix<const float> rate,
                                    Matrix<const float> rows, double factor, double l2, double l1) {
  const float step = rate[0] * factor, shrink = step * l2 * rows[0], pull = step * l1 * rows[0];
  for_each(value.rows, value.columns, [&](Index row, Index column) {
    float& weight = value(row, column);
    weight -= shrink * weight;
    if (l1 == 0 || weight == 0.f) return;
    const float pulled = weight - copysignf(pull, weight);
    if ((pulled - step * velocity(row, column) > 0.f) != (weight > 0.f)) weight = velocity(row, column) = 0.f;
    else weight = pulled;
  });
}
