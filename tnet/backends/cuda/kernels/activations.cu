// The functions of backends/functions.py, whose expressions come as the macros VALUES and SLOPES.

__device__ inline float choose(bool condition, float a, float b) { return condition ? a : b; }
__device__ inline float normal_cdf(float x) { return 0.5f * erfcf(-0.70710678f * x); }
__device__ inline float normal_pdf(float x) { return 0.39894228f * expf(-0.5f * x * x); }

__device__ inline float value_of(Index function, float x) { return VALUES; }
__device__ inline float slope_of(Index function, float x, float y) { return SLOPES; }

extern "C" __global__ void activate(ByRow<const A> x, ByRow<B> out, Matrix<const float> bias, Index function) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    const Run values = x.load(row, column), biases = bias.load_repeated(column, 0.f);
    out.store(row, column, run_of([&](int place) { return value_of(function, values[place] + biases[place]); }));
  });
}

extern "C" __global__ void activation_gradient(ByRow<const A> y, ByRow<B> out, ByRow<const B> dy,
                                               Matrix<const float> bias, Index function) {
  for_each_run(out.rows, out.columns, [&](Index row, Index column) {
    const Run values = y.load(row, column), errors = dy.load(row, column), biases = bias.load_repeated(column, 0.f);
    out.store(row, column, run_of([&](int place) {
      const float given = values[place] + biases[place];
      return slope_of(function, given, given) * errors[place];
    }));
  });
}
