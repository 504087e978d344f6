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

// In real text one id can be a tenth of a step's entries. So that no thread adds all of those, an id's entries are
// summed in pieces, and then the pieces.
constexpr int PIECE = 32;
// The rows of `places`. For each entry: where it stands in `order`; how many with its id come before it; and how
// many from it on, which is 0 if it has no id.
enum Place { SORTED, EARLIER, REMAINING };

// Lists the entries in the order of their ids. A block compares one id with all, so the work grows with the square
// of a step's ids, and not at all with the table.
extern "C" __global__ void sort_ids(Matrix<const float> ids, Matrix<int> distinct, Matrix<int> order,
                                    Matrix<int> places) {
  struct Counts {
    int lower, earlier, equal;
  };
  const int entry = blockIdx.x;
  const float id = ids[entry];
  Counts found{0, 0, 0};
  for (int other = threadIdx.x; id >= 0.f && other < ids.columns; other += blockDim.x) {
    found.lower += ids[other] >= 0.f && ids[other] < id;
    found.earlier += ids[other] == id && other < entry;
    found.equal += ids[other] == id;
  }
  found = block_reduce(found, [](Counts a, Counts b) {
    return Counts{a.lower + b.lower, a.earlier + b.earlier, a.equal + b.equal};
  });
  if (threadIdx.x != 0) return;
  distinct[entry] = found.equal && !found.earlier ? int(id) : -1;
  places(SORTED, entry) = found.lower + found.earlier;
  places(EARLIER, entry) = found.earlier;
  places(REMAINING, entry) = found.equal - found.earlier;
  if (found.equal) order[found.lower + found.earlier] = entry;
}

// The first entry of each piece gets the piece's sum, and the others 0.
extern "C" __global__ void sum_pieces(Matrix<const A> dy, Matrix<B> out, Matrix<const float> ids,
                                      Matrix<const int> order, Matrix<const int> places, Index mean) {
  for_each(out.rows, out.columns, [&](Index entry, Index column) {
    const int first = places(SORTED, entry), remaining = places(REMAINING, entry);
    const int terms = places(EARLIER, entry) % PIECE ? 0 : remaining < PIECE ? remaining : PIECE;
    float sum = 0.f;
#pragma unroll 4
    for (int term = 0; term < terms; ++term) {
      const Index row = order[first + term] / unsigned(ids.columns);
      int count = !mean;
      for (Index other = 0; mean && other < ids.columns; ++other) count += ids(row, other) >= 0.f;
      sum += dy(row, column) / count;
    }
    out(entry, column) = sum;
  });
}

// The first entry of an id takes the sums of its other pieces.
extern "C" __global__ void join_pieces(Matrix<B> out, Matrix<const int> order, Matrix<const int> places) {
  for_each(out.rows, out.columns, [&](Index entry, Index column) {
    const int first = places(SORTED, entry), count = places(REMAINING, entry);
    if (count <= PIECE || places(EARLIER, entry)) return;
    float sum = out(entry, column);
#pragma unroll 4
    for (int piece = PIECE; piece < count; piece += PIECE) sum += out(order[first + piece], column);
    for (int piece = PIECE; piece < count; piece += PIECE) out(order[first + piece], column) = 0.f;
    out(entry, column) = sum;
  });
}
