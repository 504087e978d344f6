// Convolution as a product: a row of patches for each window. The launcher declares the axes X, Y and Z.

enum { POSITIONS = X::COUNT * Y::COUNT };

extern "C" __global__ void unfold(Matrix<const A> x, Matrix<B> out) {
  for_each(out.rows, out.columns, [&](Index row, unsigned column) {
    const unsigned position = row % POSITIONS, place = column / Z::LENGTH;
    const int u = X::element(position / Y::COUNT, place / Y::SIZE), v = Y::element(position % Y::COUNT, place % Y::SIZE);
    const bool inside = X::holds(u) && Y::holds(v);
    out(row, column) = inside ? float(x(row / POSITIONS, (u * Y::LENGTH + v) * Z::LENGTH + column % Z::LENGTH)) : 0.f;
  });
}

// Each input collects from the patches that hold it, so no two threads add to one element.
extern "C" __global__ void fold(Matrix<const A> patches, Matrix<B> out) {
  for_each(out.rows, out.columns, [&](Index row, unsigned column) {
    const unsigned point = column / Z::LENGTH;
    float sum = 0.f;
    X::covering(point / Y::LENGTH, [&](int u, int i) {
      Y::covering(point % Y::LENGTH, [&](int v, int j) {
        sum += patches(row * POSITIONS + u * Y::COUNT + v, (i * Y::SIZE + j) * Z::LENGTH + column % Z::LENGTH);
      });
    });
    out(row, column) = sum;
  });
}
