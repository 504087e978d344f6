"""Implements `Ops` on the CPU, with compiled kernels and threads that run them.

- A kernel is a loop over a range of rows, compiled on first use. A recorded step is a table of such ranges,
  which threads claim in order, with no Python and no barrier between them. `Task.by_rows` marks a task that
  may be fused with its neighbours.
- Two threads take an op's ranges from its two ends, so that each finds the previous op's rows in its own
  cache. After a step they wait a few milliseconds for the next before they sleep.
- There is a thread for each core that the process may run on, or fewer if `OMP_NUM_THREADS`,
  `OPENBLAS_NUM_THREADS` or a container's quota says so. MPI processes divide the cores that they share.
- Products use AVX-512, or else narrower vectors. Weights that `Ops.prepack` marks are packed once: for good
  in inference, and for all the time steps of an LSTM in training. On Intel's processors bf16 pays only on
  the matrix units, which only Linux grants.
- No result depends on where a range is cut. A product takes its terms in runs of at most 256 whatever its
  tile, and sums by row or column are made in float64 and rounded once.
"""
