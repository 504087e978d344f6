"""scripts/check_gpu.sh: what it fetches, what its stages see, and what it leaves however they end."""

import json
import os
import random
import signal
import subprocess
import sys
import tarfile
import time
import venv
import zipfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import cuda.pathfinder
import psutil
import pytest

from benchmarks import speed, workloads
from tests.backends.cuda.stubs import write_driver, write_library
from tests.helpers import ROOT

SCRIPT = ROOT / "scripts/check_gpu.sh"
THREE_FILES = ["figures.json", "logs.tar.gz", "summary.txt"]


@pytest.fixture
def check(monkeypatch, folder):
    """The script's modules."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.delenv("DEVICE", raising=False)
    monkeypatch.setenv("WHEELS", str(folder / "wheels"))
    names = ("recipes", "report", "runner", "stages", "wheels")
    return SimpleNamespace(**{name: import_module(f"gpu_check.{name}") for name in names})


def write_wheel(folder, name, files=(), requires=()):
    Path(folder).mkdir(exist_ok=True)
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as wheel:
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        wheel.writestr(
            f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{needs}"
        )
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        for path, content in dict(files).items():
            wheel.writestr(path, content)


def left_in(output):
    """The summary, the figures and the logs by name, which must be all that there is."""
    assert sorted(path.name for path in Path(output).iterdir()) == THREE_FILES
    assert all(path.stat().st_size < 16 << 20 for path in Path(output).iterdir())
    with tarfile.open(f"{output}/logs.tar.gz") as archive:
        logs = {entry.name: archive.extractfile(entry).read() for entry in archive}
    return Path(output, "summary.txt").read_text(), json.loads(Path(output, "figures.json").read_text()), logs


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_stages_find_the_cuda_libraries_of_a_node_whose_python_is_a_venv(check, folder):
    """NVIDIA's real search is asked, from a stand-in for NumPy that comes as a wheel."""
    venv.create("node")
    (packages,) = folder.glob("node/lib/*/site-packages")
    (packages / "cuda").mkdir()
    (packages / "cuda/pathfinder").symlink_to(Path(cuda.pathfinder.__file__).parent)
    write_library(library := packages / "nvidia/cu13/lib/libnvrtc.so.13")
    search = "from cuda.pathfinder import load_nvidia_dynamic_lib as load; exit(load('nvrtc').abs_path)"
    write_wheel("wheels", "numpy", {"numpy.py": search})
    Path("wheels/damaged-1-py3-none-any.whl").write_text("cut short")
    variables = os.environ | {"PYTHON": str(folder / "node/bin/python")}
    assert subprocess.run([SCRIPT, "out", "machine"], env=variables).returncode == 1
    assert str(library) in left_in("out")[0]


def test_the_summary_advises_cuda_12_for_an_old_gpu_and_is_not_overwritten(check, folder):
    write_driver(folder, 13000, [70])
    write_wheel("wheels", "cupy", {"cupy.py": "raise ImportError"})
    variables = os.environ | {"PYTHON": sys.executable, "LD_LIBRARY_PATH": str(folder)}
    for output, stage, status, message in [
        ("my results", "machine", 1, 'pip install "cupy-cuda12x[ctk]"'),
        ("my results", "machine", 2, "name a new folder"),
        ("other", "training-mpl", 2, "no stage 'training-mpl'"),
    ]:
        done = subprocess.run([SCRIPT, output, stage], env=variables, capture_output=True, text=True)
        assert done.returncode == status and message in done.stdout + done.stderr
    assert "cupy-cuda12x" in left_in("my results")[0] and not Path("other").exists()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_check_that_is_stopped_leaves_its_three_files(check, stop):
    hang = f"import os, time; open({str(Path.cwd() / 'pid')!r}, 'w').write(str(os.getpid())); time.sleep(99)"
    write_wheel("wheels", "numpy", {"numpy.py": hang})
    variables = os.environ | {"PYTHON": sys.executable, "TMPDIR": str(Path.cwd())}
    with subprocess.Popen([SCRIPT, "out", "start"], env=variables) as process:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        wait_until(lambda: "UNFINISHED" in Path("out/summary.txt").read_text())
        process.send_signal(stop)
    stage = int(Path("pid").read_text())
    if stop == signal.SIGKILL:  # it would run until its own limit
        os.kill(stage, stop)
    wait_until(lambda: ended(stage))
    assert "not passed: machine start" in left_in("out")[0]


def test_no_stage_costs_another_and_timed_ones_run_alone(check, folder):
    def stage(name, script, seconds=1, **options):
        return check.stages.Stage(name, ["sh", "-c", f"cd '{folder}'; {script}"], seconds, **options)

    def figures(name):
        return f"""echo '{{"cuda": {{"training": {{"{name}": 1}}}}}}' > {name}.json"""

    alone = "! grep -qs '(sleep) [RS]' /proc/$(cat pid)/stat"
    Path("noise").write_bytes(random.Random(0).randbytes(17 << 20))
    stages = [
        stage("first", f"{alone} && test -e met && {figures('first')}", timed=True),
        stage("hangs", "sleep 99 & echo $! > pid; wait"),
        stage("fails", "echo the reason; exit 3"),
        stage("waits", "until test -e met; do sleep 0.01; done"),
        stage("meets", "touch met"),
        stage("helper", "exit 1", helps="first"),
        stage("late", f"{figures('late')}; sleep 99", timed=True),
        stage("last", "cat noise; echo; echo '| the end |'", timed=True),
    ]
    report = check.report.Report(folder / "out", folder, stages)
    check.runner.run_stages(stages, os.environ, time.monotonic() + 8, report)
    summary, found, logs = left_in("out")
    assert summary.endswith("not passed: hangs fails late\n") and not report.passed
    assert "hangs: OUT OF TIME" in summary and "status 3" in summary and "    the reason" in summary
    assert found["cuda"] == {"training": {"first": 1, "late": 1}}
    assert len(logs) == len(stages) and logs["last.log"].endswith(b"| the end |\n")


def test_the_stages_cover_the_benchmark_and_bring_their_helpers(check, folder):
    stages = check.stages.all_stages("cuda", folder)
    sections = {name for name in speed.SECTIONS if "cuda" in speed.load_section(name).devices} - {"training"}
    assert sections | {f"training-{name}" for name in workloads.WORKLOADS} <= {stage.name for stage in stages}
    chosen = check.stages.chosen_stages(stages, ["training-co*", "self-test", "self-*"])
    assert [stage.helps or stage.name for stage in chosen] == [
        *("machine", "training-conformer", "self-test"),
        *("training-conformer", "training-conformer"),
    ]


@pytest.mark.parametrize(
    ("figure", "right", "wrong"), [("accuracy", 0.77, 0.7), ("valid_character_error_rate", 0.2, 0.9)]
)
def test_a_recipe_that_learns_too_little_fails(check, figure, right, wrong):
    assert check.recipes.shortfall({figure: right}) is None
    assert check.recipes.shortfall({figure: wrong}) and check.recipes.shortfall({figure: float("nan")})


def test_a_missing_package_skips_only_the_tests_that_import_it(check):
    Path("test_optional.py").write_text("import not_installed")
    Path("test_broken.py").write_text("import tnet.not_there")
    Path("test_fine.py").write_text("def test_on_cuda(): pass\ndef test_on_the_cpu(): 1 / 0")
    variables = os.environ | {"PYTHONPATH": f"{ROOT}/scripts:{ROOT}"}
    command = [sys.executable, "-m", "gpu_check.suite", "1", "scratch"]
    printed = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    assert "the node lacks not_installed" in printed and "1 passed, 1 skipped, 1 error" in printed


@pytest.fixture
def checkout(check, monkeypatch, folder):
    """A small project, and a folder of wheels as pip's only source."""
    subprocess.run(["git", "init", "-q", "checkout"], check=True)
    Path("checkout/pyproject.toml").write_text("""[project]
dependencies = ["needed>=1", "numpy", "Has_It"]
optional-dependencies = { test = ["large", "tnet[more]", "ruff"], more = ["small", "absent"] }""")
    write_wheel("index", "needed", requires=["deep", "has-it", "unwanted; extra == 'all'"])
    write_wheel("index", "large", {"data": bytes(50_000)})
    for name in ("deep", "small", "numpy", "has_it", "unwanted", "ruff"):
        write_wheel("index", name)
    write_wheel("wheels", "stale")
    monkeypatch.setattr(check.wheels, "ROOT", folder / "checkout")
    monkeypatch.setattr(check.wheels, "MOST_WHEEL_BYTES", 40_000)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder / "index"))


def wheel_names():
    return {path.name.partition("-")[0] for path in Path("wheels").iterdir()}


def test_prepare_fetches_what_the_node_lacks_as_far_as_it_fits(check, checkout, capsys):
    check.wheels.prepare(Path("wheels"), "3.12", "x86_64", ["has.it==2.0"])
    printed = capsys.readouterr().out
    assert wheel_names() == {"needed", "deep", "small"}
    assert "left out large" in printed and "left out absent" in printed


def test_prepare_refuses_a_checkout_that_leaves_no_room(check, checkout):
    with Path("checkout/corpus").open("wb") as file:
        file.truncate((64 << 20) - 300)
    with pytest.raises(SystemExit, match="the largest is needed-1"):
        check.wheels.prepare(Path("wheels"), "3.12", "x86_64", ["has-it", "deep"])
    assert wheel_names() == {"stale"}
