// The passes between products. Each may work in place.

extern "C" __global__ void shift_scale(ByRow<const A> x, ByRow<B> out, Matrix<const float> shift,
                                       Matrix<const float> scale) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    out.store(row, column, shifted_and_scaled(x.load(row, column), column, shift, scale));
  });
}

extern "C" __global__ void dropout(ByRow<const A> x, ByRow<B> out, Matrix<const Index> key, Matrix<const Index> step,
                                   Index part, Index salt, Index threshold, double gain, Matrix<const float> bias,
                                   ByRow<const B> skip, double bypass) {
  const unsigned dropout_key = step_key(key, step, salt);
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    const Run values = x.load(row, column), biases = bias.load_repeated(column, 0.f);
    const Run skipped = skip ? skip.load(row, column) : Run{};
    out.store(row, column, run_of([&](int place) {
      const bool kept = random_word(dropout_key, part * out.rows + row, column + place) >= threshold;
      return (values[place] + biases[place]) * (kept ? float(gain) : 0.f) + float(bypass) * skipped[place];
    }));
  });
}

extern "C" __global__ void scale_rows(Matrix<const A> x, Matrix<B> out, Matrix<const float> factors) {
  for_each(out.rows, out.columns, [&](Index row, Index column) { out(row, column) = x(row, column) * factors[row]; });
}

extern "C" __global__ void add(ByRow<const A> a, ByRow<B> out, ByRow<const B> b, double a_scale, double b_scale) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    const Run first = a.load(row, column), second = b.load(row, column);
    out.store(row, column, run_of([&](int place) { return float(a_scale) * first[place] + float(b_scale) * second[place]; }));
  });
}

extern "C" __global__ void multiply(ByRow<const A> a, ByRow<B> out, ByRow<const B> b) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    out.store(row, column, product(a.load(row, column), b.load(row, column)));
  });
}

extern "C" __global__ void take_columns(Matrix<const A> x, Matrix<B> out, Matrix<const Index> columns) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    float sum = 0.f;
    for (Index entry = 0; entry < columns.rows; ++entry)
      if (columns(entry, column) >= 0) sum += x(row, columns(entry, column));
    out(row, column) = sum;
  });
}

extern "C" __global__ void exceeds(Matrix<const A> x, Matrix<B> out, Matrix<const float> threshold) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    out(row, column) = x(row, column) > threshold(row, column) ? 1.f : 0.f;
  });
}

extern "C" __global__ void draw_noise(Matrix<B> out, Matrix<const Index> key, Matrix<const Index> step, Index part,
                                      Index gaussian) {
  const unsigned first = step_key(key, step, -2), second = step_key(key, step, -3);
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    const Index in_batch = part * out.rows + row;
    auto uniform = [&](unsigned salted) { return ((random_word(salted, in_batch, column) >> 9) + 0.5f) / (1 << 23); };
    out(row, column) = gaussian ? sqrtf(-2.f * logf(uniform(first))) * cosf(6.2831853f * uniform(second)) : uniform(first);
  });
}

extern "C" __global__ void clamp(Matrix<const A> x, Matrix<B> out, double low, double high) {
  const float least = low, most = high;
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    const float value = x(row, column);
    out(row, column) = value < least ? least : value > most ? most : value;
  });
}

extern "C" __global__ void inverse_root(Matrix<const A> x, Matrix<B> out) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    const float value = x(row, column);
    out(row, column) = value <= 0.f ? 0.f : 1.f / sqrtf(value);
  });
}
