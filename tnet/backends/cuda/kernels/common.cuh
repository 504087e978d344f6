// Put in front of every kernel file, after the constant RUN and before the aliases A and B for its element types.
// Nothing is included, so NVRTC alone can compile the kernels.

// The host build of the tests defines this to stop at an index out of range.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif

using Index = long long;

// A storage type only: arithmetic is done in float.
struct bfloat16 {
  unsigned short bits;

  bfloat16() = default;
  __device__ bfloat16(float value) {
    unsigned word = __float_as_uint(value);
    bits = value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;  // nearest, ties to even
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// Neighbouring elements of a row, which one thread moves with 16-byte loads and stores.
struct Run {
  float at[RUN];

  __device__ float& operator[](int place) { return at[place]; }
  __device__ float operator[](int place) const { return at[place]; }
};

// Unrolled, because a run stays in registers only if its places are constants.
template <typename Body>
__device__ void for_each_place(Body body) {
#pragma unroll
  for (int place = 0; place < RUN; ++place) body(place);
}

template <typename Element>
__device__ Run run_of(Element element) {
  Run run;
  for_each_place([&](int place) { run[place] = element(place); });
  return run;
}

__device__ inline Run product(Run a, Run b) {
  return run_of([&](int place) { return a[place] * b[place]; });
}

struct alignas(16) Words {
  unsigned at[4];
};

__device__ inline Run load_aligned(const float* from) {
  const Words* words = reinterpret_cast<const Words*>(from);
  const Words low = words[0], high = words[RUN / 8];
  return run_of([&](int place) { return __uint_as_float((place < 4 ? low : high).at[place % 4]); });
}

__device__ inline Run load_aligned(const bfloat16* from) {
  const Words words = *reinterpret_cast<const Words*>(from);
  return run_of([&](int place) { return __uint_as_float(words.at[place / 2] >> place % 2 * 16 << 16); });
}

// An assignment would do, but the optimiser sometimes splits that into four stores.
__device__ inline void store_words(void* to, const unsigned* words) {
  __stwb(static_cast<uint4*>(to), make_uint4(words[0], words[1], words[2], words[3]));
}

__device__ inline void store_aligned(float* to, Run run) {
  unsigned words[RUN];
  for_each_place([&](int place) { words[place] = __float_as_uint(run[place]); });
  store_words(to, words);
  if (RUN == 8) store_words(to + 4, words + 4);
}

__device__ inline void store_aligned(bfloat16* to, Run run) {
  unsigned words[4] = {};
  for_each_place([&](int place) { words[place / 2] |= unsigned(bfloat16(run[place]).bits) << place % 2 * 16; });
  store_words(to, words);
}

// A vector is a matrix of one row. An absent argument has no data.
template <typename T>
struct Matrix {
  T* data;
  Index rows, columns, pitch;

  __device__ explicit operator bool() const { return data != nullptr; }
  __device__ T& operator()(Index row, Index column) const {
    CHECK_INDEX(row, rows);
    CHECK_INDEX(column, columns);
    return data[row * pitch + column];
  }
  __device__ T& operator[](Index column) const { return (*this)(0, column); }
  // The vector laid end to end along a longer row, or `absent` if there is none.
  __device__ float repeated(Index column, float absent) const {
    return data ? (*this)[column < columns ? column : unsigned(column) % unsigned(columns)] : absent;
  }

  // The run that starts at a column. One that is not aligned, or that the row's end cuts short, is moved element
  // by element; its places beyond the end read as 0 and are not written.
  __device__ bool is_aligned(Index row, Index column) const {
    return column + RUN <= columns && reinterpret_cast<unsigned long long>(&(*this)(row, column)) % 16 == 0;
  }
  __device__ Run load(Index row, Index column) const {
    if (is_aligned(row, column)) return load_aligned(&(*this)(row, column));
    return run_of([&](int place) { return column + place < columns ? float((*this)(row, column + place)) : 0.f; });
  }
  __device__ void store(Index row, Index column, Run run) const {
    if (is_aligned(row, column)) return store_aligned(&(*this)(row, column), run);
    for_each_place([&](int place) {
      if (column + place < columns) (*this)(row, column + place) = run[place];
    });
  }
  __device__ Run load_repeated(Index column, float absent) const {
    if (!data) return run_of([&](int) { return absent; });
    Index at = column < columns ? column : unsigned(column) % unsigned(columns);
    if (is_aligned(0, at)) return load_aligned(&(*this)[at]);
    return run_of([&](int) {
      if (at == columns) at = 0;
      return (*this)[at++];
    });
  }
  __device__ Matrix up_to(Index end) const { return {data, rows, end, pitch}; }
};

// A matrix of which the work on row n touches only row n. A kernel that has one must share out its rows by
// `for_each`, `for_each_run` or `for_each_row`; it can then be fused with others of its kind.
template <typename T>
using ByRow = Matrix<T>;

// A job's part of a launch that many jobs share. Its blocks have 256 threads in one row.
struct Share {
  Index block, blocks;
};

template <typename T>
struct Stack {
  T* data;
  Index layers, rows, columns, layer_step, row_step, column_step;

  __device__ T& operator()(Index layer, Index row, Index column) const {
    CHECK_INDEX(layer, layers);
    CHECK_INDEX(row, rows);
    CHECK_INDEX(column, columns);
    return data[layer * layer_step + row * row_step + column * column_step];
  }
};

// Shares the elements of a matrix among the grid, neighbouring threads on neighbouring columns.
template <typename Body>
__device__ void for_each(Index rows, Index columns, Body body) {
  for (Index row = Index(blockIdx.y) * blockDim.y + threadIdx.y; row < rows; row += Index(gridDim.y) * blockDim.y)
    for (Index column = Index(blockIdx.x) * blockDim.x + threadIdx.x; column < columns;
         column += Index(gridDim.x) * blockDim.x)
      body(row, column);
}

// The same in runs; the body is given each run's first column.
template <typename Body>
__device__ void for_each_run(Index rows, Index columns, Body body) {
  for_each(rows, (columns + RUN - 1) / RUN, [&](Index row, Index run) { body(row, run * RUN); });
}

// The rows of `for_each`, for a body that reduces over its row. Every thread must take part in that, so the body
// also gets the rows that fill up the last block, and must leave their elements alone.
template <typename Body>
__device__ void for_each_row(Index rows, Body body) {
  for (Index first = Index(blockIdx.y) * blockDim.y; first < rows; first += Index(gridDim.y) * blockDim.y)
    body(first + threadIdx.y);
}

// Shares the runs of a vector among a job's blocks.
template <typename Body>
__device__ void job_runs(Share share, Index length, Body body) {
  for (Index at = (share.block * blockDim.x + threadIdx.x) * RUN; at < length; at += share.blocks * blockDim.x * RUN) body(at);
}

// Shares the runs from one column up to another among a row of a block's threads.
template <typename Body>
__device__ void block_runs(int first, int end, Body body) {
  for (int column = first + threadIdx.x * RUN; column < end; column += blockDim.x * RUN) body(column);
}

// Combines one value from each thread in a row of the block, in a fixed order, and gives them all the result. The
// block is whole warps, and its rows a power of two long. T is made of 32-bit words, and `combine` is commutative.
template <typename T, typename Combine>
__device__ T block_reduce(T value, Combine combine) {
  constexpr int WORDS = sizeof(T) / sizeof(int);
  __shared__ T of_warp[32];
  for (int distance = blockDim.x < 32 ? blockDim.x / 2 : 16; distance; distance /= 2) {
    int words[WORDS];
    memcpy(words, &value, sizeof(T));
    for (int word = 0; word < WORDS; ++word) words[word] = __shfl_xor_sync(0xffffffffu, words[word], distance);
    T other;
    memcpy(&other, words, sizeof(T));
    value = combine(value, other);
  }
  if (blockDim.x <= 32) return value;
  const unsigned warps = blockDim.x / 32, first = threadIdx.y * warps;
  __syncthreads();  // an earlier reduction may still be being read
  if (threadIdx.x % 32 == 0) of_warp[first + threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[first];
  for (unsigned warp = 1; warp < warps; ++warp) value = combine(value, of_warp[first + warp]);
  return value;
}

template <typename T>
__device__ T block_sum(T value) {
  return block_reduce(value, [](T a, T b) { return a + b; });
}

#define LOWEST (-3.402823466e38f)

__device__ inline float sigmoid(float value) { return 1.f / (1.f + expf(-value)); }

// A limit of 0 is off. Comparisons keep a NaN, which fminf would hide.
__device__ inline float clipped(float value, float limit) {
  return limit == 0.f ? value : value > limit ? limit : value < -limit ? -limit : value;
}

__device__ inline Run shifted_and_scaled(Run values, Index column, Matrix<const float> shift, Matrix<const float> scale) {
  const Run shifts = shift.load_repeated(column, 0.f), scales = scale.load_repeated(column, 1.f);
  return run_of([&](int place) { return (values[place] + shifts[place]) * scales[place]; });
}

enum Total { LOSS, WEIGHT, CORRECT, DECISIONS, FRAMES };  // as in arguments.py

// For objectives, which give each row a block of threads.
__device__ inline void add_to_totals(Matrix<double> totals, float weight, float loss, int correct, int decisions) {
  if (threadIdx.x != 0 || weight <= 0.f) return;
  totals(blockIdx.x, LOSS) += double(weight) * loss;
  totals(blockIdx.x, WEIGHT) += weight;
  totals(blockIdx.x, CORRECT) += double(weight) * correct;
  totals(blockIdx.x, DECISIONS) += double(weight) * decisions;
  totals(blockIdx.x, FRAMES) += 1;
}

// Random numbers are a hash of where and when they are needed; cpu/noise.py has the same one.
__device__ inline unsigned mix(unsigned word) {
  word = (word ^ word >> 16) * 0x85ebca6bu;
  word = (word ^ word >> 13) * 0xc2b2ae35u;
  return word ^ word >> 16;
}

__device__ inline unsigned chain(unsigned key, Index word) { return mix(key + unsigned(word) + 0x9e3779b9u); }

__device__ inline unsigned step_key(Matrix<const Index> key, Matrix<const Index> step, Index salt) {
  return chain(chain(chain(0, key[0]), step[0]), salt);
}

__device__ inline unsigned random_word(unsigned key, Index row, Index column) {
  return mix(chain(key, row) ^ mix(column));
}

// The data set's frame of a batch's row, or -1; `frames` has a row for each chunk.
__device__ inline Index frame_of(Matrix<const Index> frames, unsigned row) {
  return frames(row / unsigned(frames.columns), row % unsigned(frames.columns));
}

// One axis of a convolution or pooling. Being constants, its numbers unroll loops and remove divisions.
template <int Length, int Size, int Step, int Padding, int Count>
struct Axis {
  enum { LENGTH = Length, SIZE = Size, STEP = Step, COUNT = Count };

  // The element at `place` in a window; it lies outside the input if it is padding.
  __device__ static int element(int window, int place) { return window * Step + place - Padding; }
  __device__ static bool holds(int element) { return Padding == 0 || (element >= 0 && element < Length); }

  // Calls body(window, place) for each window that covers an element.
  template <typename Body>
  __device__ static void covering(int element, Body body) {
    const unsigned from_edge = element + Padding;
#pragma unroll 4
    for (int back = 0; back < (Size + Step - 1) / Step; ++back) {
      const int window = int(from_edge / Step) - back, place = from_edge % Step + back * Step;
      if (window >= 0 && window < Count && place < Size) body(window, place);
    }
  }
};
