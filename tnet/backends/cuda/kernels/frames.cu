// Gathering and splicing. `frames` has a row for each chunk of the batch, with the frame that each of its
// rows stands for (-1 for padding). `reach` has each frame's distance from its utterance's first and last.
// Rows lie `spacing` frames apart, and a splice keeps one in `stride` of them.

__device__ inline Index clamped(Index offset, Matrix<const int> reach, Index frame, unsigned spacing = 1) {
  const Index before = reach(frame, 0) / int(spacing), after = reach(frame, 1) / int(spacing);
  return offset < -before ? -before : offset > after ? after : offset;
}

// A run of a spliced row of `columns` values. `source` gives the row of x that fills each of its parts.
template <typename Source>
__device__ Run spliced(Matrix<const A> x, unsigned column, Index columns, Source source) {
  const unsigned width = x.columns;  // 32-bit division is far cheaper
  unsigned part = column / width, within = column % width;
  Index from = source(part);
  return within + RUN <= width ? x.load(from, within) : run_of([&](int place) {
    if (column + place >= columns) return 0.f;
    if (within == width) within = 0, from = source(++part);
    return float(x(from, within++));
  });
}

extern "C" __global__ void gather(Matrix<const A> features, Matrix<B> out, Matrix<Index> frames,
                                  Matrix<const int> reach, Matrix<const Index> offsets, Matrix<const Index> step,
                                  Matrix<const Index> starts, Index listed, Matrix<const float> shift,
                                  Matrix<const float> scale) {
  const unsigned length = frames.columns;
  for_each_run(out.rows, out.columns, [&](unsigned row, unsigned column) {
    Index frame =
        listed ? starts[step[0] * out.rows + row] : starts[step[0] * frames.rows + row / length] + row % length;
    const bool inside = frame >= 0 && frame < features.rows && reach(frame, 0) >= 0;
    if (column == 0) frames(row / length, row % length) = inside ? frame : -1;
    if (!inside) frame = 0;
    auto source = [&](unsigned part) { return frame + clamped(offsets[part], reach, frame); };
    out.store(row, column, shifted_and_scaled(spliced(features, column, out.columns, source), column, shift, scale));
  });
}

extern "C" __global__ void splice(Matrix<const A> x, ByRow<B> out, Matrix<const Index> frames, Matrix<const int> reach,
                                  Index spacing, Matrix<const Index> offsets, Index left, Index right, Index stride) {
  const unsigned length = (frames.columns - left - right) / stride;
  for_each_run(out.rows, out.columns, [&](unsigned row, unsigned column) {
    const Index chunk = row / length, time = left + row % length * stride, frame = frames(chunk, time);
    out.store(row, column, spliced(x, column, out.columns, [&](unsigned part) {
      return chunk * frames.columns + time + (frame < 0 ? 0 : clamped(offsets[part], reach, frame, spacing));
    }));
  });
}

// Each input row collects from the output rows that read it, so no two threads add to one element.
extern "C" __global__ void splice_gradient(Matrix<const A> dy, ByRow<B> out, Matrix<const Index> frames,
                                           Matrix<const int> reach, Index spacing, Matrix<const Index> offsets,
                                           Index left, Index right, Index stride) {
  const unsigned span = frames.columns;
  const Index length = (span - left - right) / stride;
  for_each_run(out.rows, out.columns, [&](unsigned row, unsigned column) {
    const Index chunk = row / span, time = row % span, frame = frames(chunk, time);
    const Index before = frame < 0 ? 0 : reach(frame, 0) / int(spacing);
    const Index after = frame < 0 ? 0 : reach(frame, 1) / int(spacing);
    Run sum = {};
    for (Index part = 0; part < offsets.columns; ++part) {
      // The reader lies `offset` rows back; at an utterance's end, so does every row nearer than that.
      const Index offset = offsets[part], direction = offset < 0 ? -1 : 1, distance = offset * direction;
      const Index behind = offset < 0 ? after : before, ahead = offset < 0 ? before : after;
      for (Index back = ahead ? distance : 0; back <= distance && back <= behind; ++back) {
        const int step = time - direction * back - left, reader = step / int(stride);
        if (step < 0 || step % int(stride) || reader >= length) continue;
        const Run errors = dy.load(chunk * length + reader, part * out.columns + column);
        for_each_place([&](int place) { sum[place] += errors[place]; });
      }
    }
    out.store(row, column, sum);
  });
}

extern "C" __global__ void repeat_edges(Matrix<const A> x, Matrix<B> out, Matrix<const Index> frames, Index count) {
  const unsigned span = frames.columns;
  for_each(out.rows, out.columns, [&](unsigned row, unsigned column) {
    const Index chunk = row / span, time = row % span;
    float value = 0.f;
    for (Index attempt = 0; attempt <= 2 * count; ++attempt) {
      const Index offset = attempt % 2 ? -(attempt + 1) / 2 : attempt / 2;  // 0, -1, 1, -2, ...
      if (time + offset < 0 || time + offset >= span || frames(chunk, time + offset) < 0) continue;
      value = x(row + offset, column);
      break;
    }
    out(row, column) = value;
  });
}

extern "C" __global__ void repeat_edges_gradient(Matrix<const A> dy, Matrix<B> out, Matrix<const Index> frames,
                                                 Index count) {
  const unsigned span = frames.columns;
  for_each(out.rows, out.columns, [&](unsigned row, unsigned column) {
    const Index chunk = row / span, time = row % span;
    float sum = 0.f;
    if (frames(chunk, time) >= 0) {
      sum = dy(row, column);
      for (Index direction = -1; direction <= 1; direction += 2)
        for (Index offset = direction; offset * direction <= count; offset += direction) {
          if (time + offset < 0 || time + offset >= span || frames(chunk, time + offset) >= 0) break;
          sum += dy(row + offset, column);
        }
    }
    out(row, column) = sum;
  });
}

extern "C" __global__ void trim(Matrix<const Index> frames, Matrix<Index> out, Matrix<const int> reach, Index spacing,
                                Index left, Index right, Index shortest) {
  for_each(out.rows, out.columns, [&](Index chunk, Index time) {
    const Index frame = frames(chunk, time), before = frame < 0 ? 0 : reach(frame, 0) / int(spacing);
    const Index last = frame < 0 ? 0 : before + reach(frame, 1) / int(spacing);
    const Index lack = shortest > last ? shortest - 1 - last : 0;
    Index start = left - lack / 2, stop = last - right + (lack + 1) / 2;
    start = start < 0 ? 0 : start > last ? last : start;
    out(chunk, time) = before == start || (before > start && before <= stop) ? frame : -1;
  });
}

extern "C" __global__ void mask(ByRow<const A> x, ByRow<B> out, Matrix<const Index> frames, double fill) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    out.store(row, column, frame_of(frames, row) < 0 ? run_of([&](int) { return float(fill); }) : x.load(row, column));
  });
}

// A thread for each column of each chunk.
extern "C" __global__ void chunk_sums(Matrix<const A> x, Matrix<B> out, Matrix<const Index> frames, Index divides,
                                      double shrinkage) {
  for_each(frames.rows, out.columns, [&](Index chunk, Index column) {
    const Index first = chunk * frames.columns;
    double sum = 0, count = shrinkage;
    for (Index time = 0; time < frames.columns; ++time)
      if (frames(chunk, time) >= 0) sum += float(x(first + time, column)), ++count;
    const float result = divides ? sum / count : sum;
    for (Index time = 0; time < frames.columns; ++time)
      out(first + time, column) = frames(chunk, time) >= 0 ? result : 0.f;
  });
}
