// Copies between any two layouts and types, in row-major order.

extern "C" __global__ void copy(Stack<const A> x, Stack<B> out) {
  const bool same_shape = x.rows == out.rows && x.columns == out.columns;
  for_each(out.layers * out.rows, out.columns, [&](Index line, Index column) {
    const Index layer = line / out.rows, row = line - layer * out.rows;
    if (same_shape) {
      out(layer, row, column) = x(layer, row, column);
    } else {
      const Index flat = line * out.columns + column, source_line = flat / x.columns;
      out(layer, row, column) = x(source_line / x.rows, source_line % x.rows, flat % x.columns);
    }
  });
}

extern "C" __global__ void take_rows(Matrix<const A> x, Matrix<B> out, Matrix<const int> sources, Index pads, Index padding) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    const int source = sources[row];
    out(row, column) = source < 0 && pads ? B(padding) : B(x(source < 0 ? ~source : source, column));
  });
}
