// Augmentation, with a block for each piece. Its threads take columns, and where a step needs levels, frames.

// As in ops/augmentation.py.
enum Place { SOURCE, TARGET, LENGTH, BEFORE, AFTER, EARLIER, LATER, WARP, FIRST_MASK, END_MASK, PADDING, ON_FLOOR, NOISE };
enum Amount { STEP, EXPANSION, PADDING_LEVEL, NOISE_DEPTH };

__device__ inline float level_of(Matrix<float> frames, Index time) {
  float sum = 0.f;
  for (Index column = 0; column < frames.columns; ++column) sum += frames(time, column);
  return sum / frames.columns;
}

// Of the frames from `first` up to `end`, with a barrier on both sides.
__device__ inline float loudest_level(Matrix<float> frames, Index first, Index end) {
  __syncthreads();
  float peak = LOWEST;
  for (Index time = first + threadIdx.x; time < end; time += blockDim.x) peak = fmaxf(peak, level_of(frames, time));
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  __syncthreads();
  return peak;
}

extern "C" __global__ void augment(Matrix<const float> x, Matrix<float> out, Matrix<const float> noise, Matrix<int> reach,
                                   Matrix<int> sources, Matrix<const Index> places, Matrix<const double> amounts,
                                   Matrix<const float> tones, Matrix<const float> hidden, Matrix<const Index> masks,
                                   Matrix<const float> warps, Index period) {
  const Index piece = blockIdx.x, width = x.columns, length = places(piece, LENGTH), target = places(piece, TARGET);
  if (!length) return;
  const Index first = places(piece, BEFORE), end = length - places(piece, AFTER);
  const Matrix<float> frames = {&out(target, 0), length, width, out.pitch};
  CHECK_INDEX(target + length - 1, out.rows);
  const auto noise_at = [&](Place start, Index time, Index column) {
    const unsigned row = places(piece, start), within = row % unsigned(period);
    return noise(row - within + unsigned(within + time) % unsigned(period), column);
  };

  for (Index time = threadIdx.x; time < length; time += blockDim.x) {
    const Index nearest = time < first ? first : time < end ? time : end - 1;
    const int source = places(piece, SOURCE) + Index((nearest - first + 0.5) * amounts(piece, STEP));
    sources[target + time] = nearest == time ? source : ~source;
    reach(target + time, 0) = places(piece, EARLIER) + time;
    reach(target + time, 1) = places(piece, LATER) + length - 1 - time;
  }
  __syncthreads();
  for (Index column = threadIdx.x; column < width; column += blockDim.x) {
    const float place = warps(places(piece, WARP), column), share = place - floorf(place);
    const Index low = place, high = share > 0.f ? low + 1 : low;
    for (Index time = first; time < end; ++time) {
      const Index source = sources[target + time];
      frames(time, column) = x(source, low) + share * (x(source, high) - x(source, low));
    }
  }

  const float expansion = amounts(piece, EXPANSION), depth = amounts(piece, NOISE_DEPTH);
  const bool noisy = depth < -LOWEST;
  const float peak = expansion != 0.f || noisy ? loudest_level(frames, first, end) : 0.f;
  if (expansion != 0.f) {
    for (Index time = first + threadIdx.x; time < end; time += blockDim.x) {
      const float shift = expansion * (level_of(frames, time) - peak);
      for (Index column = 0; column < width; ++column) frames(time, column) += shift;
    }
    __syncthreads();
  }

  for (Index column = threadIdx.x; column < width; column += blockDim.x) {
    float floor = places(piece, ON_FLOOR) ? -LOWEST : 0.f;
    for (Index time = first; time < end && places(piece, ON_FLOOR); ++time) floor = fminf(floor, frames(time, column));
    floor += float(amounts(piece, PADDING_LEVEL));
    double sum = 0;
    for (Index time = 0; time < length; ++time) {
      const bool spoken = time >= first && time < end;
      float value = spoken ? frames(time, column) : floor + noise_at(PADDING, time, column);
      if (noisy) {
        const float added = peak - depth + noise_at(NOISE, time, column);
        value = fmaxf(value, added) + log1pf(expf(-fabsf(value - added)));
      }
      frames(time, column) = value += tones(piece, column);
      if (spoken) sum += value;
    }
    const float mean = sum / fmax(1., double(end - first));
    for (Index time = first; time < end && hidden(piece, column) != 0.f; ++time) frames(time, column) = mean;
    for (Index mask = places(piece, FIRST_MASK); mask < places(piece, END_MASK); ++mask)
      for (Index time = masks(mask, 0); time < masks(mask, 1); ++time) frames(first + time, column) = mean;
  }
}
