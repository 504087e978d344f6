// Forward-backward and Viterbi. A block has one chunk; its threads share the states, and meet after each frame.
// Sums of logarithms grow with the utterance and are doubles; the exponentials of their differences are floats.

#define IMPOSSIBLE (-double(__uint_as_float(0x7f800000u)))

__device__ inline bool is_finite(double value) { return value - value == 0.0; }

// The same bits for either order of a and b. A NaN is kept.
__device__ inline double log_add(double a, double b) {
  const double high = a > b ? a : b;
  const float distance = fabsf(float(a - b));
  if (distance < 20.f) return high + log1pf(expf(-distance));
  return a == a && b == b ? high : a + b;
}

// The rows of the block's utterance, and the states of its graph.
struct Chunk {
  Index top = 0, bottom = 0, base = 0, states = 0;

  __device__ Chunk(Matrix<const Index> frames, Matrix<const Index> chosen, Matrix<const Index> bounds) {
    const Index chunk = blockIdx.x, graph = chosen[chunk];
    for (Index place = frames.columns - 1; place >= 0; --place)
      if (frames(chunk, place) >= 0) top = place, ++bottom;
    top += chunk * frames.columns;
    bottom += top;
    if (graph >= 0) base = bounds[graph], states = bounds[graph + 1] - base;
  }
};

extern "C" __global__ void forward(Matrix<double> cells, Matrix<const Index> frames, Matrix<const Index> chosen,
                                   Matrix<const Index> bounds, Matrix<const int> units, Matrix<double> totals,
                                   Matrix<const Index> arc_bounds, Matrix<const int> sources,
                                   Matrix<const float> weights, Matrix<const float> finals,
                                   Matrix<const float> starts, Matrix<const A> scores, Index best_only) {
  const Chunk chunk(frames, chosen, bounds);
  if (!chunk.states || chunk.top == chunk.bottom || chunk.states > cells.columns) {
    if (threadIdx.x == 0) totals[blockIdx.x] = chosen[blockIdx.x] < 0 ? 0.0 : IMPOSSIBLE;
    return;
  }
  auto combine = [=](double a, double b) { return best_only ? fmax(a, b) : log_add(a, b); };
  for (Index row = chunk.top; row < chunk.bottom; ++row) {
    for (Index state = threadIdx.x; state < chunk.states; state += blockDim.x) {
      const Index at = chunk.base + state;
      double total = IMPOSSIBLE;
      if (row == chunk.top) total = starts[at];
      else
        for (Index arc = arc_bounds[at]; arc < arc_bounds[at + 1]; ++arc)
          total = combine(total, cells(row - 1, sources[arc]) + weights[arc]);
      cells(row, state) = total + float(scores(row, units[at]));
    }
    __syncthreads();
  }
  double total = IMPOSSIBLE;
  for (Index state = threadIdx.x; state < chunk.states; state += blockDim.x)
    total = combine(total, cells(chunk.bottom - 1, state) + finals[chunk.base + state]);
  total = block_reduce(total, combine);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// The backward sums of each row and state, without the row's own score. It needs nothing from `forward`, so the two
// run side by side.
extern "C" __global__ void backward(Matrix<double> cells, Matrix<const Index> frames, Matrix<const Index> chosen,
                                    Matrix<const Index> bounds, Matrix<const int> units, Matrix<const Index> arc_bounds,
                                    Matrix<const int> targets, Matrix<const float> weights, Matrix<const float> finals,
                                    Matrix<const A> scores) {
  const Chunk chunk(frames, chosen, bounds);
  if (chunk.states > cells.columns) return;
  for (Index row = chunk.bottom - 1; row >= chunk.top; --row) {
    for (Index state = threadIdx.x; state < chunk.states; state += blockDim.x) {
      const Index at = chunk.base + state;
      double total = IMPOSSIBLE;
      if (row == chunk.bottom - 1) total = finals[at];
      else
        for (Index arc = arc_bounds[at]; arc < arc_bounds[at + 1]; ++arc) {
          const int target = targets[arc];
          const double onwards = cells(row + 1, target) + float(scores(row + 1, units[chunk.base + target]));
          total = log_add(total, onwards + weights[arc]);
        }
      cells(row, state) = total;
    }
    __syncthreads();
  }
}

// A warp for each row. It replaces the forward sums with the states' probabilities. Then each unit belongs to one
// thread, which adds up its states in order.
extern "C" __global__ void sum_by_unit(Matrix<double> cells, Matrix<const Index> frames, Matrix<const Index> chosen,
                                       Matrix<const Index> bounds, Matrix<const int> units, Matrix<const double> totals,
                                       Matrix<const double> backward_sums, Matrix<float> occupancy) {
  const Index row = blockIdx.x, chunk = row / frames.columns, graph = chosen[chunk];
  for (Index unit = threadIdx.x; unit < occupancy.columns; unit += 32) occupancy(row, unit) = 0.f;
  if (graph < 0 || frame_of(frames, blockIdx.x) < 0 || !is_finite(totals[chunk])) return;
  const Index base = bounds[graph], states = bounds[graph + 1] - base;
  for (Index state = threadIdx.x; state < states; state += 32)
    cells(row, state) = expf(float(cells(row, state) + backward_sums(row, state) - totals[chunk]));
  __syncthreads();
  for (Index state = 0; state < states; ++state) {
    const unsigned unit = units[base + state];
    if (unit % 32 == threadIdx.x) occupancy(row, unit) += float(cells(row, state));
  }
}

// The block's first thread does it all. It finds each best arc again, so no back pointers are stored.
extern "C" __global__ void trace_back(Matrix<const double> cells, Matrix<const Index> frames,
                                      Matrix<const Index> chosen, Matrix<const Index> bounds, Matrix<const int> units,
                                      Matrix<const double> totals, Matrix<const Index> arc_bounds,
                                      Matrix<const int> sources, Matrix<const float> weights,
                                      Matrix<const float> finals, Matrix<int> path) {
  if (threadIdx.x != 0) return;
  const Chunk chunk(frames, chosen, bounds);
  const double whole = totals[blockIdx.x];
  for (Index place = 0; place < frames.columns; ++place) path[blockIdx.x * frames.columns + place] = -1;
  if (!chunk.states || !is_finite(whole)) return;
  int state = 0;
  for (int candidate = int(chunk.states) - 1; candidate >= 0; --candidate)
    if (cells(chunk.bottom - 1, candidate) + finals[chunk.base + candidate] == whole) state = candidate;
  for (Index row = chunk.bottom - 1; row > chunk.top; --row) {
    const Index at = chunk.base + state;
    double best = IMPOSSIBLE;
    path[row] = state;
    for (Index arc = arc_bounds[at]; arc < arc_bounds[at + 1]; ++arc) {
      const double term = cells(row - 1, sources[arc]) + weights[arc];
      if (term > best) best = term, state = sources[arc];
    }
  }
  path[chunk.top] = state;
}

extern "C" __global__ void choose(Matrix<const int> owners, Matrix<const Index> frames, Matrix<Index> chosen) {
  const Index frame = frames(blockIdx.x, 0);
  if (threadIdx.x == 0) chosen[blockIdx.x] = frame < 0 ? -1 : owners[frame];
}
