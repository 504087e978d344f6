"""Networks exported as ONNX graphs.

A model takes `features` (float32, or int64 for an embedding) or `waveform`, and gives `outputs`. Batch
normalisation is folded into the weights, dropout is off, and an LSTM starts from zero in each call. An
input that is shorter than a frame gives no rows. With `waveform`, the whole recording is in memory, which
at 16 kHz takes up to 75 MB a minute. A layer type from outside tnet cannot be exported.

In sherpa-onnx, `zipformer_ctc` cuts off sounds below about the last bit of 16, and its times assume one
output for four frames.
"""
