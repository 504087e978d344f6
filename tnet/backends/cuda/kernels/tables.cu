// Looking rows of a table up, and adding their gradients in a fixed order without atomics.

extern "C" __global__ void embed(Matrix<const A> table, Matrix<B> out, Matrix<const float> ids, Index mean) {
  for_each(out.rows, out.columns, [&](Index row, Index column) {
    float sum = 0.f;
    int count = 0;
    for (Index entry = 0; entry < ids.columns; ++entry) {
      const float id = ids(row, entry);
      if (id >= 0.f && id < table.rows) sum += table(Index(id), column), ++count;
    }
    out(row, column) = mean && count ? sum / count : sum;
  });
}

// Chains equal ids together. A block compares one id with all, so the work grows with the square of a step's
// ids, and not at all with the table.
extern "C" __global__ void link_ids(Matrix<const float> ids, Matrix<int> distinct, Matrix<int> following) {
  struct Neighbours {
    int earlier, next;
  };
  const int own = blockIdx.x, count = ids.columns;
  const float id = ids[own];
  Neighbours found{0, count};
  for (int other = threadIdx.x; id >= 0.f && other < count; other += blockDim.x)
    if (ids[other] == id) {
      found.earlier |= other < own;
      if (other > own && other < found.next) found.next = other;
    }
  found = block_reduce(found, [](Neighbours a, Neighbours b) {
    return Neighbours{a.earlier | b.earlier, a.next < b.next ? a.next : b.next};
  });
  if (threadIdx.x != 0) return;
  distinct[own] = id >= 0.f && !found.earlier ? int(id) : -1;
  following[own] = found.next;
}

extern "C" __global__ void sum_by_id(Matrix<const A> dy, Matrix<B> out, Matrix<const float> ids,
                                     Matrix<const int> distinct, Matrix<const int> following, Index mean) {
  for_each(out.rows, out.columns, [&](Index first, Index column) {
    float sum = 0.f;
    if (distinct[first] >= 0)
      for (unsigned entry = first; entry < out.rows; entry = following[entry]) {
        const Index row = entry / unsigned(ids.columns);
        int count = !mean;
        for (Index other = 0; mean && other < ids.columns; ++other) count += ids(row, other) >= 0.f;
        sum += dy(row, column) / count;
      }
    out(first, column) = sum;
  });
}
