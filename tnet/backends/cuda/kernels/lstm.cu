// A whole LSTM cell in one launch each way, with a thread for each cell of each stream.
// The gates lie side by side in the order g, i, f, o, and the peepholes in the order i, f, o.

// Whether a stream has no past at this step: at an utterance's edge, and on padding.
__device__ inline bool starts_afresh(Matrix<const Index> frames, Matrix<const int> reach, Index reverse, Index stream) {
  const Index frame = frames(stream, 0);
  return frame < 0 || reach(frame, reverse) == 0;
}

extern "C" __global__ void lstm_cell(Matrix<const A> recurrent, Matrix<B> out, Matrix<const Index> frames,
                                     Matrix<const int> reach, Index reverse, Matrix<float> gates,
                                     Matrix<const float> previous, Matrix<float> cells, Matrix<const float> peepholes,
                                     Matrix<const float> bias, double cell_clip) {
  const Index width = cells.columns;
  for_each(cells.rows, width, [&](Index stream, Index cell) {
    const bool fresh = starts_afresh(frames, reach, reverse, stream);
    auto input = [&](int gate, float state) {
      const Index column = gate * width + cell;
      const float sum = gates(stream, column) + (fresh ? 0.f : float(recurrent(stream, column))) + bias[column];
      return gate && peepholes ? sum + peepholes[column - width] * state : sum;
    };
    const float before = fresh ? 0.f : previous(stream, cell);
    const float g = tanhf(input(0, 0.f)), i = sigmoid(input(1, before)), f = sigmoid(input(2, before));
    const float c = clipped(g * i + f * before, cell_clip), o = sigmoid(input(3, c));
    const float values[] = {g, i, f, o};
    for (int gate = 0; gate < 4; ++gate) gates(stream, gate * width + cell) = values[gate];
    cells(stream, cell) = c;
    out(stream, cell) = o * tanhf(c);
  });
}

extern "C" __global__ void lstm_cell_gradient(Matrix<const A> dy, Matrix<const Index> frames, Matrix<const int> reach,
                                              Index reverse, Matrix<const float> gates, Matrix<const float> previous,
                                              Matrix<const float> cells, Matrix<const float> peepholes,
                                              Matrix<float> cell_errors, Index last, Matrix<A> gate_errors,
                                              Matrix<A> passed, Matrix<A> peephole_terms, double diff_clip,
                                              double cell_diff_clip) {
  const Index width = cells.columns;
  for_each(cells.rows, width, [&](Index stream, Index cell) {
    const bool fresh = starts_afresh(frames, reach, reverse, stream);
    auto gate = [&](int which) { return gates(stream, which * width + cell); };
    auto peephole = [&](int which) { return peepholes ? peepholes[which * width + cell] : 0.f; };
    const float g = gate(0), i = gate(1), f = gate(2), o = gate(3), error = dy(stream, cell);
    const float before = fresh ? 0.f : previous(stream, cell), c = cells(stream, cell), squashed = tanhf(c);
    const float at_o = error * squashed * o * (1.f - o), later = last ? 0.f : cell_errors(stream, cell);
    const float dc = clipped(error * o * (1.f - squashed * squashed) + later + at_o * peephole(2), cell_diff_clip);
    float errors[] = {dc * i * (1.f - g * g), dc * g * i * (1.f - i), dc * before * f * (1.f - f), at_o};
    for (int which = 0; which < 4; ++which) {
      const Index column = which * width + cell;
      gate_errors(stream, column) = errors[which] = clipped(errors[which], diff_clip);
      passed(stream, column) = fresh ? 0.f : errors[which];
      if (which && peephole_terms) peephole_terms(stream, column - width) = errors[which] * (which == 3 ? c : before);
    }
    cell_errors(stream, cell) = fresh ? 0.f : dc * f + errors[1] * peephole(0) + errors[2] * peephole(1);
  });
}

extern "C" __global__ void forget(Matrix<const A> x, Matrix<B> out, Matrix<const Index> frames, Matrix<const int> reach) {
  for_each(out.rows, out.columns, [&](Index stream, Index column) {
    out(stream, column) = starts_afresh(frames, reach, 0, stream) ? 0.f : float(x(stream, column));
  });
}
