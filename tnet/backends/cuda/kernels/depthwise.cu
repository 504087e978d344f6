// Convolution of each column over time. The first `skipped` rows of an input's chunk are context.

// How many rows of its utterance lie before and after a row. For padding, no offset is within them.
struct Bounds {
  int before, after;

  __device__ Bounds(Index frame, Matrix<const int> reach, Index spacing)
      : before(frame < 0 ? -1 : reach(frame, 0) / int(spacing)), after(frame < 0 ? -1 : reach(frame, 1) / int(spacing)) {}
  __device__ bool holds(int offset) const { return -before <= offset && offset <= after; }
};

__device__ inline void add_product(Run& total, Run a, Run b) {
  for_each_place([&](int place) { total[place] += a[place] * b[place]; });
}

extern "C" __global__ void convolve(Matrix<const A> x, ByRow<B> out, Matrix<const float> taps,
                                    Matrix<const Index> frames, Matrix<const int> reach, Index spacing, Index left,
                                    Index skipped) {
  const unsigned length = out.rows / frames.rows;
  for_each_run(out.rows, out.columns, [&](unsigned row, Index column) {
    const Index chunk = row / length, time = row % length + skipped;
    const Bounds bounds(frames(chunk, time), reach, spacing);
    Run total = {};
    for (int tap = 0; tap < taps.rows; ++tap)
      if (bounds.holds(tap - left))
        add_product(total, taps.load(tap, column), x.load(chunk * frames.columns + time + tap - left, column));
    out.store(row, column, total);
  });
}

extern "C" __global__ void convolve_back(Matrix<const A> dy, ByRow<B> out, Matrix<const float> taps,
                                         Matrix<const Index> frames, Matrix<const int> reach, Index spacing,
                                         Index left, Index skipped) {
  const Index length = dy.rows / frames.rows;
  for_each_run(out.rows, out.columns, [&](unsigned row, Index column) {
    const Index chunk = row / unsigned(frames.columns), time = row % unsigned(frames.columns);
    const Bounds bounds(frames(chunk, time), reach, spacing);
    Run total = {};
    for (int tap = 0; tap < taps.rows; ++tap) {
      const Index reader = time + left - tap - skipped;
      if (bounds.holds(left - tap) && reader >= 0 && reader < length)
        add_product(total, taps.load(tap, column), dy.load(chunk * length + reader, column));
    }
    out.store(row, column, total);
  });
}

// Each row of `sums` has all the taps, end to end, for its part of the rows.
extern "C" __global__ void sum_taps(Matrix<const A> x, Matrix<const B> dy, Matrix<float> sums,
                                    Matrix<const Index> frames, Matrix<const int> reach, Index spacing, Index left,
                                    Index skipped) {
  const unsigned length = dy.rows / frames.rows, taps = sums.columns / dy.columns;
  for_each_run(sums.rows * taps, dy.columns, [&](unsigned item, Index column) {
    const Index part = item / taps, tap = item % taps, end = dy.rows * (part + 1) / sums.rows;
    Run total = {};
    for (unsigned row = dy.rows * part / sums.rows; row < end; ++row) {
      const Index chunk = row / length, time = row % length + skipped;
      if (Bounds(frames(chunk, time), reach, spacing).holds(tap - left))
        add_product(total, dy.load(row, column), x.load(chunk * frames.columns + time + tap - left, column));
    }
    sums.up_to((tap + 1) * dy.columns).store(part, tap * dy.columns + column, total);
  });
}
