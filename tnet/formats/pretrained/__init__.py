"""Hugging Face checkpoints of speech encoders, read as tnet's layers.

- Only safetensors are read, because unpickling `pytorch_model.bin` can run code. On the Hub, such a model
  often has a pull request that adds them, which `@refs/pr/NUMBER` names.
- `preprocessor_config.json` gives the sample rate and says whether samples are normalised. Without it they
  have 16 kHz, and wav2vec 2.0's are normalised. Sound is resampled to that rate, even from a lower one.
- `layer` counts as `hidden_states` does in `transformers`, so 0 is the input of the first transformer
  layer. No later layer is read. Frames are 20 ms apart.
- Whisper runs on each clip's own length, whereas `transformers` pads every clip to 30 s. Its features
  therefore differ from the padded ones, and cost far less for short clips.
- A model from the Hub is stored with its commit. Of a folder, only the end of the path is stored, and it is
  looked for in each folder above the file, then in the home folder, and then in the working folder.
- In fine-tuning, the checkpoint's dropout applies, except that of the attention weights, and no layers are
  dropped. A product without a bias gets one that starts at 0.
"""
