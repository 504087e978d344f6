// Augmentation, with a block for each utterance. Its threads take columns, and where a step needs levels, frames.

enum Place { SOURCE, TARGET, LENGTH, BEFORE, AFTER, WARP, FIRST_MASK, END_MASK, KEY };  // as in ops/augmentation.py
enum Amount { STEP, EXPANSION, SILENCE, NOISE };

// Nearly normal, with a deviation of 1: the sum of four random bytes.
__device__ inline float wobble(unsigned key, Index time, Index column) {
  const unsigned word = random_word(key, time, column);
  return (int((word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24)) - 510) / 147.8f;
}

__device__ inline float level_of(Matrix<float> frames, Index time) {
  float sum = 0.f;
  for (Index column = 0; column < frames.columns; ++column) sum += frames(time, column);
  return sum / frames.columns;
}

// With a barrier on both sides.
__device__ inline float loudest_level(Matrix<float> frames) {
  __syncthreads();
  float peak = LOWEST;
  for (Index time = threadIdx.x; time < frames.rows; time += blockDim.x) peak = fmaxf(peak, level_of(frames, time));
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  __syncthreads();
  return peak;
}

extern "C" __global__ void augment(Matrix<const float> x, Matrix<float> out, Matrix<int> reach, Matrix<int> sources,
                                   Matrix<const Index> places, Matrix<const double> amounts,
                                   Matrix<const float> noise_tones, Matrix<const float> tones, Matrix<const float> hidden,
                                   Matrix<const Index> masks, Matrix<const float> warps, double flutter) {
  const Index utterance = blockIdx.x, width = x.columns;
  const Index length = places(utterance, LENGTH), target = places(utterance, TARGET);
  if (!length) return;
  const Index before = places(utterance, BEFORE), end = length - places(utterance, AFTER);
  const unsigned key = places(utterance, KEY);
  const Matrix<float> frames = {&out(target, 0), length, width, out.pitch};
  CHECK_INDEX(target + length - 1, out.rows);

  for (Index time = threadIdx.x; time < length; time += blockDim.x) {
    const Index kept = (time < before ? before : time < end ? time : end - 1) - before;
    sources[target + time] = places(utterance, SOURCE) + Index((kept + 0.5) * amounts(utterance, STEP));
    reach(target + time, 0) = time, reach(target + time, 1) = length - 1 - time;
  }
  __syncthreads();
  for (Index column = threadIdx.x; column < width; column += blockDim.x) {
    const float place = warps(places(utterance, WARP), column), share = place - floorf(place);
    const Index low = place, high = share > 0.f ? low + 1 : low;
    for (Index time = 0; time < length; ++time) {
      const Index source = sources[target + time];
      frames(time, column) = x(source, low) + share * (x(source, high) - x(source, low));
    }
  }

  if (const float expansion = amounts(utterance, EXPANSION)) {
    const float peak = loudest_level(frames);
    for (Index time = threadIdx.x; time < length; time += blockDim.x) {
      const float shift = expansion * (level_of(frames, time) - peak);
      for (Index column = 0; column < width; ++column) frames(time, column) += shift;
    }
    __syncthreads();
  }
  if (before || end < length)
    for (Index column = threadIdx.x; column < width; column += blockDim.x) {
      float quietest = -LOWEST;
      for (Index time = 0; time < length; ++time) quietest = fminf(quietest, frames(time, column));
      quietest -= float(amounts(utterance, SILENCE));
      for (Index time = 0; time < length; ++time)
        if (time < before || time >= end) frames(time, column) = quietest + float(flutter) * wobble(key, time, column);
    }
  const float depth = amounts(utterance, NOISE);
  const bool noisy = depth < -LOWEST;
  const float noise_level = noisy ? loudest_level(frames) - depth : 0.f;

  for (Index column = threadIdx.x; column < width; column += blockDim.x) {
    double sum = 0;
    for (Index time = 0; time < length; ++time) {
      float value = frames(time, column);
      if (noisy) {
        const float noise = noise_level + noise_tones(utterance, column) + float(flutter) * wobble(~key, time, column);
        value = fmaxf(value, noise) + log1pf(expf(-fabsf(value - noise)));
      }
      sum += frames(time, column) = value + tones(utterance, column);
    }
    const float mean = sum / length;
    for (Index time = 0; time < length && hidden(utterance, column) != 0.f; ++time) frames(time, column) = mean;
    for (Index mask = places(utterance, FIRST_MASK); mask < places(utterance, END_MASK); ++mask)
      for (Index time = masks(mask, 0); time < masks(mask, 1); ++time) frames(time, column) = mean;
  }
}
