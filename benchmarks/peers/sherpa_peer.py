"""sherpa-onnx, doing what `tnet-transcribe` does with the recogniser that tnet exported."""

from pathlib import Path

import sherpa_onnx
import soundfile

from benchmarks.peers.sharing import inner_threads, write_transcripts


def transcribe(clips: str, target: str, folder: str, mode: str) -> None:
    """The recogniser must have the features of `zipformer_ctc`."""
    recognizer = sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(
        f"{folder}/model.onnx", f"{folder}/tokens.txt", num_threads=inner_threads(mode)
    )

    def words(path: Path) -> str:
        samples, rate = soundfile.read(path, dtype="float32")
        stream = recognizer.create_stream()
        stream.accept_waveform(rate, samples)
        recognizer.decode_stream(stream)
        return str(stream.result.text)

    write_transcripts(words, clips, target, mode)
