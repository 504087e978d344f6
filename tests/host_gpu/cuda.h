// Just enough of CUDA to run the kernels on the host. Blocks run one after another; the threads of a block
// are fibres that give way to each other at barriers and shuffles. Blocks, warps and lanes come in shuffled orders.
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define CHECK_INDEX(index, length) \
  if ((index) < 0 || (index) >= (length)) host::fail("index out of range: " #index)

// Follows each declaration of shared memory, which a block then finds full of NaN.
#define SPOIL(array)                    \
  static long long array##_block;       \
  if (array##_block != host::blocks_begun) array##_block = host::blocks_begun, memset((void*)array, 0xff, sizeof array)

struct Dimensions {
  unsigned x, y, z;
};
static Dimensions threadIdx, blockIdx, blockDim, gridDim;

namespace host {
constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

static struct Fibre {
  jmp_buf place;
  State state;
  bool started;
  int offered[2], shuffles;
  alignas(16) char stack[STACK_BYTES];
} fibres[MOST_THREADS];
static jmp_buf scheduler, failure;
static const char* fault;
static int current;
static long long blocks_begun;
static bool in_fibre;
static void (*call)(void**);
static void** arguments;

[[noreturn]] static void fail(const char* message) {
  fault = message;
  _longjmp(failure, 1);
}

static void wait(State state) {
  if (!in_fibre) fail("a barrier or shuffle that the block's first thread did not reach");
  fibres[current].state = state;
  if (!_setjmp(fibres[current].place)) _longjmp(scheduler, 1);
}

static void fibre_main() {
  for (;;) {
    call(arguments);
    wait(DONE);
  }
}

static void select(int thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x, 0};
}

static void resume(int thread) {
  select(thread);
  in_fibre = true;
  if (!_setjmp(scheduler)) {
    if (fibres[current].started) _longjmp(fibres[current].place, 1);
    fibres[current].started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibres[current].stack, 0, STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    setcontext(&context);
  }
  in_fibre = false;
}

static bool release(int first, int end, State state) {
  for (int thread = first; thread < end; ++thread)
    if (fibres[thread].state != state) return false;
  for (int thread = first; thread < end; ++thread) fibres[thread].state = READY;
  return true;
}

// The same numbers in every run, so that a failure can be repeated.
static unsigned draw(unsigned below) {
  static unsigned long long state;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return (state >> 32) * below >> 32;
}

static void shuffle(int* order, int count) {
  for (int at = 0; at < count; ++at) order[at] = at, std::swap(order[at], order[draw(at + 1)]);
}

static void run_block(int threads) {
  ++blocks_begun;
  int order[MOST_THREADS], lanes[32];
  shuffle(order, threads);
  for (int thread = 0; thread < threads; ++thread) fibres[thread].state = READY, fibres[thread].shuffles = 0;
  resume(order[0]);
  if (fibres[order[0]].state == DONE) {  // no barriers: the rest need no fibres
    for (int turn = 1; turn < threads; ++turn) select(order[turn]), call(arguments);
    return;
  }
  // Each warp runs as far as it can before another starts, to expose a missing barrier.
  const int warps = (threads + 31) / 32;
  do {
    shuffle(order, warps);
    for (int turn = 0; turn < warps; ++turn) {
      const int first = 32 * order[turn], end = first + 32 < threads ? first + 32 : threads;
      shuffle(lanes, end - first);
      do {
        for (int lane = 0; lane < end - first; ++lane)
          if (fibres[first + lanes[lane]].state == READY) resume(first + lanes[lane]);
      } while (release(first, end, AT_SHUFFLE));
    }
  } while (release(0, threads, AT_BARRIER));
  if (!release(0, threads, DONE)) fail("the threads of a block disagree about a barrier or shuffle");
}

template <typename... Parameters, size_t... At>
void unpack(void (*kernel)(Parameters...), void** values, std::index_sequence<At...>) {
  kernel(*static_cast<Parameters*>(values[At])...);
}

template <auto kernel, typename... Parameters>
const char* launch(void (*)(Parameters...), const unsigned* geometry, int count, const int* sizes, void** values) {
  const int expected[] = {sizeof(Parameters)...};
  if (count != sizeof...(Parameters) || memcmp(sizes, expected, sizeof expected)) return "wrong arguments";
  gridDim = {geometry[0], geometry[1], 1};
  blockDim = {geometry[2], geometry[3], 1};
  arguments = values;
  call = [](void** values) { unpack(kernel, values, std::index_sequence_for<Parameters...>()); };
  if (_setjmp(failure)) {
    for (Fibre& fibre : fibres) fibre.started = false;
    return fault;
  }
  const int blocks = gridDim.x * gridDim.y;
  static int* order;
  order = static_cast<int*>(realloc(order, blocks * sizeof(int)));
  shuffle(order, blocks);
  for (int turn = 0; turn < blocks; ++turn) {
    blockIdx = {order[turn] % gridDim.x, order[turn] / gridDim.x, 0};
    run_block(blockDim.x * blockDim.y);
  }
  return nullptr;
}
}  // namespace host

#define EXPORT(kernel)                                                                                       \
  extern "C" __attribute__((visibility("default"))) const char* launch_##kernel(                             \
      const unsigned* geometry, int count, const int* sizes, void** values) {                                \
    return host::launch<kernel>(kernel, geometry, count, sizes, values);                                     \
  }

inline void __syncthreads() { host::wait(host::AT_BARRIER); }

inline int __shfl_xor_sync(unsigned, int value, int distance) {
  const int slot = host::fibres[host::current].shuffles++ % 2;
  host::fibres[host::current].offered[slot] = value;
  host::wait(host::AT_SHUFFLE);
  return host::fibres[host::current ^ distance].offered[slot];
}

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned value) { return __builtin_bit_cast(float, value); }

struct uint4 {
  unsigned x, y, z, w;
};
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline void __stwb(uint4* to, uint4 value) {
  if (reinterpret_cast<size_t>(to) % 16) host::fail("a misaligned store");
  *to = value;
}
