"""Finding recordings, attaching their texts, speakers and labels, and packing them into archives.

- Recordings' headers are read before any other work, and a recording is decoded once for all its segments.
- A list's paths count from the working folder, or else from the list's own folder or the two above it.
  Folders such as `train` and `test` are never taken for classes or speakers.
- Sound at a lower rate than the settings' is refused, unless the rate is at least twice `high-freq`. So are
  rates below 1 kHz or above 384 kHz, and channels that cancel in their mean.
- Packing reads, computes and writes a group of utterances at a time. Labels and weights wait in a temporary
  file. It holds whole only the names, one utterance's labels, and up to four recordings' features for each
  core.
"""
