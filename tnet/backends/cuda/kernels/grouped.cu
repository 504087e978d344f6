// Products of different sizes in one launch, for unequal blocks. cuBLAS has a grouped call, but only from
// CUDA 12.5 on. Each block of 16 x 16 threads makes one 64 x 64 tile of one product, adding in float32.

constexpr int TILE = 64, DEPTH = 16, SIDE = 16, EACH = TILE / SIDE;

struct Tile {
  Stack<const A> a, b;
  Stack<B> out;
  Index row, column;
};

// Loads part[k][i] = x(first + i, depth + k), with zeros beyond the edges and neighbours reading neighbours.
__device__ inline void load(float (*part)[TILE + 1], Stack<const A> x, Index first, Index depth) {
  for (int at = threadIdx.y * SIDE + threadIdx.x; at < TILE * DEPTH; at += SIDE * SIDE) {
    const int i = x.column_step == 1 ? at / DEPTH : at % TILE, k = x.column_step == 1 ? at % DEPTH : at / TILE;
    part[k][i] = first + i < x.rows && depth + k < x.columns ? float(x(0, first + i, depth + k)) : 0.f;
  }
}

extern "C" __global__ void grouped_matmul(Matrix<const Index> tiles, double keep) {
  __shared__ float left[DEPTH][TILE + 1], right[DEPTH][TILE + 1];
  Tile tile;
  memcpy(&tile, &tiles(blockIdx.x, 0), sizeof(Tile));
  const Stack<const A> b = tile.b, b_transposed{b.data, 1, b.columns, b.rows, 0, b.column_step, b.row_step};
  float sums[EACH][EACH] = {};
  for (Index depth = 0; depth < tile.a.columns; depth += DEPTH) {
    load(left, tile.a, tile.row, depth);
    load(right, b_transposed, tile.column, depth);
    __syncthreads();
    for (int k = 0; k < DEPTH; ++k)
      for (int i = 0; i < EACH; ++i)
        for (int j = 0; j < EACH; ++j) sums[i][j] += left[k][threadIdx.y + i * SIDE] * right[k][threadIdx.x + j * SIDE];
    __syncthreads();
  }
  for (int i = 0; i < EACH; ++i)
    for (int j = 0; j < EACH; ++j) {
      const Index row = tile.row + threadIdx.y + i * SIDE, column = tile.column + threadIdx.x + j * SIDE;
      if (row >= tile.out.rows || column >= tile.out.columns) continue;
      B& result = tile.out(0, row, column);
      result = keep == 0 ? sums[i][j] : float(keep) * result + sums[i][j];
    }
}
