// Put in front of every kernel file, followed by the aliases A and B for its two element types.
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
    return data ? (*this)[column < columns ? column : column % columns] : absent;
  }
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

// Combines one value from each thread of a block of whole warps, in a fixed order, and gives all the result.
// T is made of 32-bit words, and `combine` is commutative.
template <typename T, typename Combine>
__device__ T block_reduce(T value, Combine combine) {
  constexpr int WORDS = sizeof(T) / sizeof(int);
  __shared__ T of_warp[32];
  for (int distance = 16; distance; distance /= 2) {
    int words[WORDS];
    memcpy(words, &value, sizeof(T));
    for (int word = 0; word < WORDS; ++word) words[word] = __shfl_xor_sync(0xffffffffu, words[word], distance);
    T other;
    memcpy(&other, words, sizeof(T));
    value = combine(value, other);
  }
  if (blockDim.x == 32) return value;
  __syncthreads();  // an earlier reduction may still be being read
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

__device__ inline float block_sum(float value) {
  return block_reduce(value, [](float a, float b) { return a + b; });
}

#define LOWEST (-3.402823466e38f)
