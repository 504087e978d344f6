"""`tnet-pack --utterance-labels`."""

import numpy as np
import pytest

from tests.sounds import noise, packed, record, write

pytestmark = pytest.mark.usefixtures("clips")

LABELS = {"dog bark/a": "dog bark", "dog bark/deep/b": "dog bark", "rain/a": "rain", "rain/c": "rain"}
FILES = {
    "lines.txt": "dog_bark/a dog bark\nb.wav  dog bark\n\nclips/rain/a rain\nc\train\n",
    "header.txt": "file word\ndog_bark/a dog bark\nb dog bark\nrain/a rain\nc rain\n",
    "excel.csv": '\ufeffFold;Name;Label\r\n1;dog bark/a;"dog bark"\r\n1;b;dog bark\r\n;;\r\n'
    "2;rain/a;rain\r\n2;c;rain",
    "sounds.csv": "filename,target,category\ndog bark/a.wav,0,dog bark\nb.wav,0,dog bark\n"
    "rain/a.wav,1,rain\nc,1,rain",
    "unknown.tsv": "clip\tsound\ndog bark/a\tdog bark\nb\tdog bark\nrain/a\train\nc\train\n",
    "bare.csv": "c,rain\ndog bark/a,dog bark\nb,dog bark\nrain/a,rain\n",
}


@pytest.fixture
def clips(folder):
    for name in LABELS:
        record(f"clips/{name}.wav", noise(0.06))


def labels_of(data):
    assert all(len(set(each)) == 1 for _, each in data.each("labels"))
    return {name: [*data.classes, None][each[0]] for name, each in data.each("labels")}


@pytest.mark.parametrize("source", ["folders", *FILES])
def test_every_frame_has_the_label_of_its_recording(command, source):
    if source in FILES:
        write(source, FILES[source])
    data = packed(command, "clips", "--utterance-labels", source)
    assert (labels_of(data), data.classes) == (LABELS, ["dog bark", "rain"])


def test_features_take_labels_too(command):
    np.savez("rows.npz", one=np.ones((3, 2)), empty=np.ones((0, 2)), two=np.ones((2, 2)))
    write("labels.csv", "name,label,probability\ntwo,'=b,1\none,-1,1\nempty,-1,1\n")
    data = packed(command, "rows.npz", "--utterance-labels", "labels.csv")
    assert (data.classes, data.columns["labels"].tolist()) == (["-1", "=b"], [0, 0, 0, 1, 1])


def test_classes_can_be_given_and_ignored(command, refusal):
    write("map.txt", "rain wind dog_bark")
    data = packed(
        command, "clips", "--utterance-labels", "folders", "--label-map", "map.txt", target="all.h5"
    )
    assert data.columns["labels"][[0, -1]].tolist() == [2, 0]
    assert "every label is 'rain'" in refusal("pack", "clips/rain", "out.h5", "--utterance-labels", "folders")
    data = packed(command, "clips/rain", "--utterance-labels", "folders", "--like", "all.h5")
    assert labels_of(data) == {"a": "rain", "c": "rain"} and len(data.classes) == 3
    data = packed(command, "clips", "--utterance-labels", "folders", "--ignore", "dog_bark")
    assert (data.classes, labels_of(data)["dog bark/a"]) == (["rain"], None)


def test_a_recording_without_a_label_is_refused_or_skipped(command, refusal):
    record("clips/stray.wav", noise(0.06))
    message = refusal("pack", "clips", "out.h5", "--utterance-labels", "folders")
    assert "'stray': it has no label" in message and "--skip-unlabelled" in message
    assert labels_of(packed(command, "clips", "--utterance-labels", "folders", "--skip-unlabelled")) == LABELS


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("name,label\nb,x\nc,y\nb,y\n", "line 4: 'b' has another label"),
        ("name,label\nb,x,z\n", "line 2: there are 3 cells"),
        ("name,age,sex\nb,3,f\n", "has 'name' and 'label'"),
        ("name,label\na,x\nb,x\nc,y\n", "'rain/a': it has no label"),
        ("name,label\n", "there are no labels"),
    ],
)
def test_a_faulty_table(refusal, content, complaint):
    write("labels.csv", content)
    assert complaint in refusal("pack", "clips", "out.h5", "--utterance-labels", "labels.csv")


def test_flags_that_do_not_fit(refusal):
    for flags, complaint in {
        ("clips",): "give --utterance-labels folders",
        ("missing.csv",): "missing.csv: ",
        ("folders", "--labels", "clips"): "leave out --labels",
    }.items():
        assert complaint in refusal("pack", "clips", "out.h5", "--utterance-labels", *flags)
