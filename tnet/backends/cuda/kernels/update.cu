// The optimiser's kernels. The learning rate is read from device memory, so one graph serves every step.

extern "C" __global__ void advance(Matrix<Index> step, Matrix<const float> rates, Matrix<float> rate) {
  rate[0] = rates[++step[0]];
}

extern "C" __global__ void clip_factor(Matrix<const double> squares, Matrix<float> out, double limit) {
  double sum = 0;
  for (Index part = 0; part < squares.columns; ++part) sum += squares[part];
  const double norm = sqrt(sum);
  out[0] = norm <= limit ? 1. : limit / norm;
}

// Momentum (unless the gradient's product has applied it), step, decay and the bf16 copy in one pass.
extern "C" __global__ void update(Matrix<float> value, Matrix<B> operand, Matrix<float> velocity,
                                  Matrix<const float> gradient, Matrix<const float> rate, Matrix<const float> clip,
                                  double step, double decay, double momentum) {
  const float shrink = rate[0] * float(decay), stride = rate[0] * float(step) * (1.f - shrink);
  const float kept = momentum, factor = clip ? clip[0] : 1.f;
  for_each(1, value.columns, [&](Index, Index at) {
    float speed = velocity[at];
    if (gradient) velocity[at] = speed = kept * speed + factor * gradient[at];
    // The small terms are added first: 1 - shrink is often exactly 1 in float32.
    const float moved = value[at] - (stride * speed + shrink * value[at]);
    value[at] = moved;
    if (sizeof(B) != sizeof(float)) operand[at] = moved;
  });
}
