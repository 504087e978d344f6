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

// The softmax over the keys that a query sees, with a block of threads for each query.
extern "C" __global__ void weigh(Stack<const A> scores, Stack<B> out, Matrix<const Index> frames, Index first_query,
                                 Index first_key, Index left, Index right) {
  const Index layer = blockIdx.x / unsigned(out.rows), row = blockIdx.x % unsigned(out.rows);
  const Index chunk = layer / (out.layers / frames.rows), query = first_query + row;
  const auto inside = [&](Index time) { return time < frames.columns && frames(chunk, time) >= 0; };
  const bool asks = inside(query);
  const auto sees = [&](Index key) { return asks && key >= query - left && key <= query + right && inside(key); };
  float peak = LOWEST, total = 0.f;
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    if (sees(first_key + key)) peak = fmaxf(peak, scores(layer, row, key));
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    if (sees(first_key + key)) total += expf(scores(layer, row, key) - peak);
  total = block_sum(total);
  for (Index key = threadIdx.x; key < out.columns; key += blockDim.x)
    out(layer, row, key) = sees(first_key + key) ? expf(scores(layer, row, key) - peak) / total : 0.f;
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

extern "C" __global__ void clear(Stack<B> out) {
  for_each(out.layers * out.rows, out.columns,
           [&](unsigned item, Index column) { out(item / unsigned(out.rows), item % unsigned(out.rows), column) = 0.f; });
}
