// Pooling over three axes, one launch each way. The launcher declares X, Y, Z, AVERAGE and RECTIFIED.

// What is pooled, rounded as if bias and ReLU had been a pass of their own.
__device__ inline float input(Matrix<const A> x, Matrix<const float> bias, Index row, unsigned column) {
  if (!RECTIFIED) return x(row, column);
  const float value = x(row, column) + bias.repeated(bias.columns == Z::LENGTH ? column % Z::LENGTH : column, 0.f);
  return A(value < 0.f ? 0.f : value);
}

extern "C" __global__ void pool(Matrix<const A> x, Matrix<B> out, Matrix<const float> bias) {
  for_each(out.rows, out.columns, [&](Index row, unsigned column) {
    const int u = column / Z::COUNT / Y::COUNT, v = column / Z::COUNT % Y::COUNT, w = column % Z::COUNT;
    float result = AVERAGE ? 0.f : LOWEST;
    for (int i = 0; i < X::SIZE; ++i)
      for (int j = 0; j < Y::SIZE; ++j)
        for (int k = 0; k < Z::SIZE; ++k) {
          const float value =
              input(x, bias, row, (X::element(u, i) * Y::LENGTH + Y::element(v, j)) * Z::LENGTH + Z::element(w, k));
          if (AVERAGE) result += value;
          else if (value > result || value != value) result = value;  // fmaxf would hide a NaN
        }
    out(row, column) = AVERAGE ? result / (X::SIZE * Y::SIZE * Z::SIZE) : result;
  });
}

// Each input collects from the windows that cover it, so no two threads add to one element.
extern "C" __global__ void pool_gradient(Matrix<const A> x, Matrix<A> out, Matrix<const B> y, Matrix<const A> dy,
                                         Matrix<const float> bias) {
  for_each(out.rows, out.columns, [&](Index row, unsigned column) {
    const float value = AVERAGE ? 0.f : input(x, bias, row, column);
    float sum = 0.f;
    if (!RECTIFIED || value > 0.f)
      X::covering(column / Z::LENGTH / Y::LENGTH, [&](int u, int) {
        Y::covering(column / Z::LENGTH % Y::LENGTH, [&](int v, int) {
          Z::covering(column % Z::LENGTH, [&](int w, int) {
            const int window = (u * Y::COUNT + v) * Z::COUNT + w;
            if (AVERAGE || y(row, window) == value) sum += dy(row, window);
          });
        });
      });
    out(row, column) = AVERAGE ? sum / (X::SIZE * Y::SIZE * Z::SIZE) : sum;
  });
}
