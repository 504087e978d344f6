"""The manual's examples run, in their order on each page, among the files that they speak of."""

import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pympi
import pytest
import yaml

import tnet
from tests.alignment import corpora
from tests.formats.pretrained import tiny
from tests.helpers import ROOT, layer, make_network, toy_archive
from tests.htk_files import mlf_text, write_htk
from tests.inference.decoding.tones import recognizer, speech
from tests.sounds import record, voice
from tnet.formats.networks import write_network
from tnet.speech.features import AudioSettings
from tnet.training.recipe.settings import load_recipe

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
_BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.S | re.M)
_PLAIN = re.compile(r"tnet-[\w ./:,=-]+")

# Installing, downloading, recording, testing and measuring are left out: they reach beyond the folder.
_LEFT_OUT = re.compile(r"^(pip install|arecord|scripts/|python -m benchmarks|tnet-.*hf:).*\n", re.M)
# These recipes size their schedules for real corpora, and would take minutes.
_SHORTENED = re.compile(
    r"^tnet-train ((recognizer|streaming|classifier) \S+=\S+|demo data.train=phones.h5)", re.M
)
FEATURES = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
RECIPE = {"data": {"train": "train.h5"}, "network": ["linear", "softmax"], "schedule": {"epochs": 2}}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        Path(name).chmod(0o755)


def features_and_networks():
    """Other people's programs are stood in for by scripts."""
    network, shell = make_network(4, [layer("linear", units=3), "softmax"]), "#!/bin/sh\n"
    for name in ["run/final.h5", "final.h5", "exp/dnn/final.nnet"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_network(network, Path(name), "kaldi" if name.startswith("exp") else "hdf5")
    write_htk("u1.fea", FEATURES)
    write(
        dict.fromkeys(["train.scp", "test.scp"], "u1.fea\n")
        | {
            "train.mlf": mlf_text({"u1": "abcabc"}),
            "states": "a b c",
            "features.conf": "TARGETKIND = USER_Z\n",
            "u1.mat": "[\n" + "\n".join(" ".join(map(str, row)) for row in FEATURES) + " ]\n",
            "feats.scp": "u1 u1.mat\n",
            "ali.counts": "[ 2 2 2 ]\n",
            "global.cmvn": "[\n0 0 0 0 6\n6 6 6 6 0 ]\n",
            "others/ali-to-pdf": shell + "echo u1 0 1 2 0 1 2\n",
            "others/copy-feats": shell + "printf 'u1 ' && cat u1.mat\n",
            "others/latgen-faster-mapped": shell + "cat > lat.ark\n",
            "train.sh": shell + "TFeaCat -H final.h5 -S test.scp -l outputs\n",
            "steps/nnet/train_scheduler.sh": shell + "nnet-copy final.h5 copy.nnet\n",
        }
    )


def deployable():
    a_recognizer()
    network = make_network(23, [layer("linear", units=3, name="hidden"), "softmax"])
    network.audio = AudioSettings()
    write_network(network, Path("speech.h5"))
    run_shell("tnet-forward speech.h5 hello.wav posteriors.npz")


def a_recognizer():
    record("hello.wav", speech("AB CAB"))
    record("test/a.wav", speech("BAD"))
    write({"test/a.txt": "bad\n", "sentences.txt": "a bad cab\n", "names.txt": "Abba\n"})
    Path("run").mkdir()
    write_network(recognizer(), Path("run/final.h5"))
    record("more/a.wav", speech("CAB"))


def transcribed():
    corpora.write_corpus(Path("corpus"), corpora.sentences(20))
    corpora.write_corpus(Path("more"), ["bad cab"])
    write({"lexicon.txt": corpora.LEXICON})


def for_listening():
    for folder in ("corpus", "clips", "archive"):
        corpora.write_corpus(Path(folder), corpora.sentences(4))
    record("hello.wav")
    write(dict.fromkeys(["commands.txt", "words.txt"], corpora.sentences(1)[0]))


def interviews():
    file, sounds, start = pympi.Eaf(), [], 0
    for name in ("Anna", "Ben"):
        file.add_tier(f"tx@{name}", part=name)
    for index, text in enumerate(corpora.sentences(12)):
        sounds.append(corpora.spoken(text, seed=index)[0])
        file.add_annotation(
            ("tx@Anna", "tx@Ben")[index % 2], start, start := start + len(sounds[-1]) // 16, text
        )
    record("interviews/talk.wav", np.concatenate(sounds))
    file.to_file("interviews/talk.eaf")
    record("new/more.wav", sounds[0])
    # A recogniser of one epoch may hear nothing, so an earlier draft gives the last step its text.
    write({"drafts/earlier.srt": "1\n00:00:00,000 --> 00:00:01,000\nbad\n"})
    write({"drafts/.earlier.draft": '{"recording": ["../new/more.wav"]}'})


def for_python():
    a_recognizer()
    Path("run/final.h5").rename("recognizer.h5")
    corpora.write_corpus(Path("corpus"), corpora.sentences(4))
    write({"lexicon.txt": corpora.LEXICON})


def an_encoder():
    Path("run").mkdir()
    tnet.load(tiny.set_up(folder="models/wav2vec2")).save("run/final.h5")


def kaldi_models():
    golden = ROOT / "tests/golden/nnet3"
    for name in "ab":
        record(f"clips/{name}.wav")
        write({f"clips/{name}.txt": "a cab\n"})
    record("hello.wav")
    write({"vosk-model/conf/mfcc.conf": "--num-ceps=4\n", "feats.scp": f"u1 {golden}/deltas/input.ark:3\n"})
    Path("vosk-model/am").mkdir()
    shutil.copy(golden / "deltas/final.mdl", "vosk-model/am")
    for name in ("deltas/final.mdl", "deltas/ivectors.ark", "xvector/final.raw"):
        shutil.copy(golden / name, ".")


def sorted_clips():
    for index, folder in enumerate(["clips/yes", "clips/no", "new"] * 2):
        record(f"{folder}/{index}.wav", voice(0.2, seed=index))


def recipe():
    toy_archive("train.h5")
    write({"recipe.yaml": yaml.safe_dump(RECIPE)})


def a_large_corpus():
    recipe()
    corpora.write_corpus(Path("corpus"), corpora.sentences(4))
    # A recipe in the working folder goes before the bundled one, which would take hours.
    small = RECIPE | {"objective": "ctc", "schedule": {"epochs": 1}}
    write({"recognizer-large": yaml.safe_dump(small)})


def an_old_network():
    features_and_networks()
    toy_archive("old.h5")
    write_network(make_network(4, [layer("splice", context=1)]), Path("transform"), "tnet")
    layers = [layer("linear", units=5), "sigmoid", layer("linear", units=3), "softmax"]
    write_network(make_network(12, layers), Path("old.nnet"))


def two_systems():
    recipe()
    write({"test/text": "a the cat sat\n", "ours.txt": "a the hat sat down\n", "theirs.txt": "a the cat\n"})


#: What a page's reader has, and some files that its examples must leave.
SCENES = {
    "alignment": (transcribed, ["more-grids/0.TextGrid", "train.h5"]),
    "classification": (sorted_clips, ["answers.csv", "vectors.npz"]),
    "compatibility": (an_old_network, ["outputs/u1.fea", "adapted/outputs/u1.fea", "posteriors/u1.fea"]),
    "deploying": (deployable, ["model.onnx", "deployed/tokens.txt"]),
    "encoders": (an_encoder, ["moved.h5", "model.onnx"]),
    "experiments": (two_systems, ["runs/momentum/final.h5", "words.txt"]),
    "field-recordings": (
        interviews,
        ["out/talk.eaf", "out/talk.TextGrid", "drafts/more.eaf", "run2/final.h5"],
    ),
    "formats": (None, ["train.h5"]),
    "kaldi": (features_and_networks, ["final.nnet", "final.onnx", "copy.nnet", "lat.ark", "out.ark"]),
    "live": (for_listening, ["heard.txt", "deployed/model.onnx"]),
    "long-runs": (a_large_corpus, ["shards/shard-00000.h5", "run/checkpoint.h5", "together/final.h5"]),
    "nnet3": (kaldi_models, ["scores.npz", "scores.ark", "xvectors.npz", "run/final.h5"]),
    "python": (for_python, ["phones.nnet", "subtitles/a.srt", "aligner.h5"]),
    "recognition": (a_recognizer, ["words.txt", "hello.srt", "more.h5"]),
    "recipes": (None, ["runs/tdnn/final.h5", "tdnn.yaml"]),
}


def examples(page):
    shortened = _SHORTENED.sub(r"\g<0> schedule.epochs=1", PAGES[page].read_text())
    found = [(kind, _LEFT_OUT.sub("", text)) for kind, text in _BLOCK.findall(shortened)]
    # test_api.py trains with the new component, whose name can be registered only once.
    return [(kind, text) for kind, text in found if text and "@tnet.component" not in text]


def run_shell(text):
    """A block of nothing but tnet's commands runs in this process, which saves a second or two for each."""
    lines = [line.partition(" #")[0] for line in text.splitlines()]
    if all(_PLAIN.fullmatch(line) for line in lines):
        for name, *arguments in map(str.split, lines):
            try:
                status = pkgutil.resolve_name(COMMANDS[name])(arguments)
            except SystemExit as stop:
                status = stop.code
            assert not status, (name, arguments)
        return
    path = os.pathsep.join([str(Path(sys.executable).parent), "others", os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", text],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, text + done.stderr


def run_python(text):
    given = {"features": FEATURES, "utterances": [FEATURES], "labels": [np.zeros(6, int)]}
    modules = {"np": np, "tnet": tnet, "onnxruntime": onnxruntime, "h5py": h5py}
    exec(text, names := given | modules)
    if "onnxruntime" in text and Path("posteriors.npz").exists():  # it must answer as the command did
        np.testing.assert_allclose(names["posteriors"], np.load("posteriors.npz")["hello"], atol=1e-4)


def run_yaml(text):
    """A file that names itself is saved for the commands below it; a part is put into a whole recipe."""
    if named := re.match(r"# (\S+\.yaml)\n", text):
        write({named[1]: text})
    part = yaml.safe_load(text) or {}
    load_recipe(RECIPE | ({"network": part} if isinstance(part, list) else part))


def test_the_first_example_gives_what_it_shows_and_the_tutorial_goes_on_from_it(folder):
    (first,), (same, *further) = examples("README"), examples("tutorial")
    assert first == same
    run_shell(first[1])
    block = re.search(r"```text\n(.*?)```", PAGES["README"].read_text(), re.S)[1]
    shown = np.array([line.split() for line in block.splitlines()])
    written = np.loadtxt("grids/words.ctm", str)
    written = written[written[:, 0] == shown[0, 0]]
    assert written[:, [0, 1, 4]].tolist() == shown[:, [0, 1, 4]].tolist()
    # Processors round differently, which moves a trained aligner's boundaries by a frame or two.
    np.testing.assert_allclose(written[:, 2:4].astype(float), shown[:, 2:4].astype(float), atol=0.04)
    for _, text in further:
        run_shell(text)
    assert all(Path(name).stat().st_size for name in ("words/final.h5", "hello.TextGrid", "phones.onnx"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page not in ("README", "tutorial")]
)
def test_the_examples_run(folder, page):
    prepare, results = SCENES[page]
    if prepare:
        prepare()
    for kind, text in examples(page):
        {"sh": run_shell, "python": run_python, "yaml": run_yaml}[kind](text)
    assert [name for name in results if not Path(name).stat().st_size] == []


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "benchmarks/README.md"], ids=[*PAGES, "benchmarks"])
def test_links_and_scripts_exist(page):
    text = page.read_text()
    for script in re.findall(r"\bscripts/[\w.]*\w", text):
        assert (ROOT / script).exists()
    for name, heading in re.findall(r'(?:\]\(|src=")([^)#":]*)(?:#([^)]*))?[)"]', text):
        target = page.parent / name if name else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_the_readme_leads_to_every_page():
    assert [name for name in PAGES if f"(docs/{name}.md)" not in PAGES["README"].read_text()] == ["README"]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        pkgutil.resolve_name(COMMANDS[command])(["--help"])
    flags = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.M))
    manual = "".join(page.read_text("utf-8") for page in PAGES.values())
    assert flags and command in manual
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()
