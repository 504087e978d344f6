"""Implements `Ops` on NVIDIA GPUs: CuPy runs the kernels in `kernels/`, and cuBLAS the products.

- Buffers are zero-padded to multiples of 8, so that every product can use tensor cores. An operand that
  cannot be padded where it lies goes through a padded copy. Indices are 64-bit.
- Equal blocks are one strided-batched product. Unequal blocks are one launch of `grouped.cu`, which does
  not use tensor cores.
- The backward passes of convolution and pooling collect for each input, in one launch. Sums are one kernel
  whose grid follows the shape, with a second launch where few sums are shared among many blocks. Finding
  equal ids for an embedding takes time in the square of a batch's ids, and none in the size of the table.
- The graph's edges follow the data. Work is dealt to four urgent streams, and three for weight gradients
  and updates. Recurrent layers cut their work into five blocks of time, so stacked ones form a wavefront.
- Each stream has its own cuBLAS handle and workspace. Handles are never destroyed, since that would break a
  capture under way.
- Transfers wait their turn on the stream, and the host does not wait for them. A written array is first
  copied to pinned memory, so its owner may change it at once; only for one over 128 MiB does the host wait.
- NCCL's sums are nodes of the graph, chained so that every rank takes them in one order. The first of each
  kind is made outside any capture, because it sets up NCCL's connections.
- No kernel uses floating-point atomics, so runs with the same seed give identical results.

To add an op, write a kernel in `kernels/`, and a method that records it with `self._each("file.kernel", x,
out, ...)`, `self._over(geometry, ...)` or `self._add(Launch(...))`. A launch works out what it touches:

- Every array argument counts as written, unless the kernel takes it as `Matrix<const T>` or `Stack<const
  T>`. A forgotten `const` therefore costs some overlap, and cannot cause a race. Space from `self.scratch`
  is an argument like any other.
- Declare a matrix as `ByRow` if the work on a row touches only that row of it. The kernel is then fused
  with its neighbours.
- A `__device__` function whose first parameter is a `Share` is a job, and is recorded as a `KernelJob`.
- An array whose address travels inside a table must be added to the launch's `reads` or `writes`, as in
  `grouped_matmul`. A test fails when a new file takes an address.
- A kernel that memory bounds should use `for_each_run` with `load` and `store`, which move 16 bytes at a
  time, and be recorded with `self._each_run`. The tests require such moves, and no spills.
"""
