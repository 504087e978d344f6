// Attention between its products. A row has one part, or three: queries, keys and values. The stacks have a layer
// for each part, chunk and head, in that order, and hold zeros wherever a time or a column is padding.

// One column of a head, which `value` reads, rotated by its angle or back and, if it is a query, scaled.
template <typename Value>
__device__ float rotated(Value value, int part, int parts, int column, int size, Index time,
                         Matrix<const float> rotations, float sign) {
  float result = value(column);
  if (rotations && part < 2) {
    const int half = size / 2, pair = column < half ? column : column - half;
    const float other = column < half ? -value(column + half) : value(pair);
    result = result * rotations(time, pair) + sign * other * rotations(time, half + pair);
  }
  return parts == 3 && part == 0 ? result / sqrtf(size) : result;
}

extern "C" __global__ void split_heads(Matrix<const A> x, Stack<B> out, Matrix<const Index> frames,
                                       Matrix<const float> rotations, Index heads, Matrix<const float> bias) {
  const unsigned per_part = frames.rows * heads, parts = out.layers / per_part, size = x.columns / (parts * heads);
  for_each(out.layers * out.rows, out.columns, [&](unsigned item, unsigned column) {
    const unsigned layer = item / unsigned(out.rows), time = item % unsigned(out.rows), part = layer / per_part;
    const unsigned chunk = layer % per_part / unsigned(heads), start = (part * heads + layer % unsigned(heads)) * size;
    const auto value = [&](int at) {
      return x(chunk * frames.columns + time, start + at) + bias.repeated(start + at, 0.f);
    };
    const bool inside = column < size && time < frames.columns && frames(chunk, time) >= 0;
    out(layer, time, column) = inside ? rotated(value, part, parts, column, size, time, rotations, 1.f) : 0.f;
  });
}

// The adjoint of `split_heads`.
extern "C" __global__ void join_heads(Matrix<A> out, Stack<const B> x, Matrix<const Index> frames,
                                      Matrix<const float> rotations, Index heads) {
  const unsigned parts = x.layers / (frames.rows * heads), size = out.columns / (parts * heads);
  for_each(out.rows, out.columns, [&](unsigned row, unsigned column) {
    const unsigned chunk = row / unsigned(frames.columns), time = row % unsigned(frames.columns);
    const unsigned part = column / size / unsigned(heads), head = column / size % unsigned(heads);
    const auto value = [&](int at) { return float(x((part * frames.rows + chunk) * heads + head, time, at)); };
    out(row, column) =
        frames(chunk, time) < 0 ? 0.f : rotated(value, part, parts, column % size, size, time, rotations, -1.f);
  });
}

// The softmax over the keys that a query sees, with a block of threads for each query. `biases` may have a row for
// each query of each layer, with a column for each distance from `before` rows back.
extern "C" __global__ void weigh(Stack<const A> scores, Stack<B> out, Matrix<const Index> frames, Index first_query,
                                 Index first_key, Index left, Index right, Matrix<const float> biases, Index before) {
  const Index layer = blockIdx.x / unsigned(out.rows), row = blockIdx.x % unsigned(out.rows);
  const Index chunk = layer / (out.layers / frames.rows), query = first_query + row;
  const auto inside = [&](Index time) { return time < frames.columns && frames(chunk, time) >= 0; };
  const bool asks = inside(query);
  const auto sees = [&](Index key) { return asks && key >= query - left && key <= query + right && inside(key); };
  const auto score = [&](Index key) {
    const float content = scores(layer, row, key);
    if (!biases) return content;
    const Index place = first_key + key - query + before, last = biases.columns - 1;
    return content + biases(layer * (biases.rows / out.layers) + query, place < 0 ? 0 : place > last ? last : place);
  };
  float peak = LOWEST, total = 0.f;
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    if (sees(first_key + key)) peak = fmaxf(peak, score(key));
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    if (sees(first_key + key)) total += expf(score(key) - peak);
  total = block_sum(total);
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    out(layer, row, key) = sees(first_key + key) ? expf(score(key) - peak) / total : 0.f;
}

// Given the derivative at the weights, replaces them with the derivative at the scores.
extern "C" __global__ void weigh_back(Stack<const A> slopes, Stack<B> weights) {
  const Index layer = blockIdx.x / unsigned(weights.rows), row = blockIdx.x % unsigned(weights.rows);
  float mean = 0.f;
  for (Index key = threadIdx.x; key < weights.columns; key += blockDim.x)
    mean += weights(layer, row, key) * slopes(layer, row, key);
  mean = block_sum(mean);
  for (Index key = threadIdx.x; key < weights.columns; key += blockDim.x)
    weights(layer, row, key) = weights(layer, row, key) * (slopes(layer, row, key) - mean);
}

// Collects the derivative at the scores into that at the `biases` of `weigh`, whose two ends take many keys.
extern "C" __global__ void by_distance(Stack<const B> slopes, Matrix<B> out, Index first_query, Index first_key,
                                       Index before) {
  const Index layer = blockIdx.x / unsigned(slopes.rows), row = blockIdx.x % unsigned(slopes.rows);
  const Index query = first_query + row, first = first_key - query + before, last = out.columns - 1;
  float earliest = 0.f, latest = 0.f;
  for (Index key = threadIdx.x; key < slopes.columns; key += blockDim.x) {
    if (first + key <= 0) earliest += slopes(layer, row, key);
    else if (first + key >= last) latest += slopes(layer, row, key);
  }
  earliest = block_sum(earliest);
  latest = block_sum(latest);
  for (Index place = threadIdx.x; place <= last; place += blockDim.x) {
    const Index key = place - first;
    const bool inner = 0 < place && place < last && 0 <= key && key < slopes.columns;
    out(layer * (out.rows / slopes.layers) + query, place) =
        inner ? float(slopes(layer, row, key)) : (place == 0 ? earliest : 0.f) + (place == last ? latest : 0.f);
  }
}

extern "C" __global__ void clear(Stack<B> out) {
  for_each(out.layers * out.rows, out.columns,
           [&](unsigned item, Index column) { out(item / unsigned(out.rows), item % unsigned(out.rows), column) = 0.f; });
}
