// AdamW. The count of steps lives on the device, so one graph serves every step.

extern "C" __global__ void count_adam_step(Matrix<Index> steps, Matrix<float> corrections, double first, double second) {
  const double taken = ++steps[0];
  corrections[0] = 1 / (1 - pow(first, taken));
  corrections[1] = 1 / sqrt(1 - pow(second, taken));
}

// Both moments, the step, the decay and the bf16 copy in one pass.
__device__ inline void adam_update(Share share, Matrix<float> value, Matrix<B> operand, Matrix<float> means,
                                   Matrix<float> squares, Matrix<const float> gradient, Matrix<const float> rate,
                                   Matrix<const float> clip, Matrix<const float> corrections, double scale, double step,
                                   double decay, double first, double second, double epsilon) {
  const float factor = float(scale) * (clip ? clip[0] : 1.f), shrink = rate[0] * float(decay);
  const float stride = rate[0] * float(step) * corrections[0], unbias = corrections[1];
  const float to_mean = 1 - first, to_square = 1 - second, least = epsilon;
  job_runs(share, value.columns, [&](Index at) {
    Run values = value.load(0, at), mean = means.load(0, at), square = squares.load(0, at);
    const Run gradients = gradient.load(0, at);
    mean = run_of([&](int place) { return mean[place] + to_mean * (factor * gradients[place] - mean[place]); });
    square = run_of([&](int place) {
      const float g = factor * gradients[place];
      return square[place] + to_square * (g * g - square[place]);
    });
    values = run_of([&](int place) {
      return values[place] - (stride * mean[place] / (sqrtf(square[place]) * unbias + least) + shrink * values[place]);
    });
    means.store(0, at, mean);
    squares.store(0, at, square);
    value.store(0, at, values);
    if (operand) operand.store(0, at, values);
  });
}
