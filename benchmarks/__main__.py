"""Run one of tnet's benchmarks, from the top of a checkout."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

#: Each benchmark's module, which has `add_arguments` and `run`, and what it measures.
BENCHMARKS = {
    "speed": ("speed", "speed and memory beside PyTorch, Kaldi and other peers"),
    "publish": ("publish", "put figures that were measured elsewhere into the published pages"),
    "profile": ("profile_step", "the ops of a training step, each beside its floor"),
    "recipes": ("accuracy.recipes", "the results of the bundled recipes"),
    "recognizer": ("accuracy.recognizer", "the bundled recogniser on a corpus of your choice"),
    "race": ("accuracy.race", "the time that the recogniser takes to reach the errors of one in PyTorch"),
    "live": ("accuracy.live", "the streaming recogniser, commands and keywords on a corpus of your choice"),
    "classifier": ("accuracy.classifier", "the bundled classifier on the Free Spoken Digit Dataset"),
    "encoder": ("accuracy.encoder", "a pretrained encoder beside filterbanks on speechocean762"),
    "boundaries": ("accuracy.boundaries", "the aligner's times beside those that phoneticians corrected"),
    "statuses": ("accuracy.statuses", "how many right and wrong transcripts the aligner calls ok"),
    "int8": ("accuracy.int8", "what exporting to int8 costs in accuracy"),
    "bigram": ("accuracy.bigram", "the perplexity of bigram models"),
}


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(metavar="BENCHMARK", required=True)
    for name, (module_name, summary) in BENCHMARKS.items():
        command = commands.add_parser(name, help=summary)
        # Only the chosen one is imported, so it runs without the libraries of the others.
        if words[:1] == [name]:
            module = import_module(f"benchmarks.{module_name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run, error=command.error)
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
