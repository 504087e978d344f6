"""The recipes that come with tnet.

Each in `recipes/` runs as it is. Those in `recipes/stages/` go on from earlier runs: their paths that start
with `runs/` lie in the working folder, and their comments give the commands that come first.
"""

import json
import re
from pathlib import Path

from tnet.base.errors import TnetError, suggest
from tnet.base.files import write_text
from tnet.base.text import read_text

# A wheel has the recipes inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[2]
BUNDLED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"
STAGES = BUNDLED / "stages"
# Users keep their own archives in a checkout's data/ too.
_BUNDLED_ARCHIVES = ("demo_", "words_", "two_tasks_", "keywords")


def recipes_in(*folders: Path) -> dict[str, Path]:
    """Return the recipe files of some folders, by name."""
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def summary(path: Path) -> str:
    """Return a recipe's first comment, which says what it trains."""
    return read_text(path).partition("\n")[0].removeprefix("# ")


def is_bundled_data(path: Path) -> bool:
    """Tell whether a whole path names one of the archives that come with tnet."""
    folders = (BUNDLED.parent / "data").resolve(), (BUNDLED / "files").resolve()
    return path.parent in folders and path.stem.startswith(_BUNDLED_ARCHIVES)


def is_copy(path: Path) -> bool:
    """Tell whether a recipe file has the name or the opening comment of a bundled one."""
    bundled = recipes_in(BUNDLED, STAGES)
    return path.is_file() and (path.stem in bundled or summary(path) in map(summary, bundled.values()))


def _portable_text(path: Path) -> str:
    """Return a recipe's text with the bundled files named by their whole paths."""
    return re.sub(
        r"(?<= )(\.\./|files/)[\w./]+",
        lambda found: json.dumps((path.parent / found[0]).resolve().as_posix(), ensure_ascii=False),
        read_text(path),
    )


def copy_recipe(name: str) -> Path:
    """Copy a bundled recipe to NAME.yaml in the working folder."""
    known, target = recipes_in(BUNDLED, STAGES), Path(f"{name}.yaml")
    if name not in known:
        raise TnetError(f"there is no bundled recipe '{name}'; {suggest(name, known)}")
    if target.exists() or target.is_symlink():
        raise TnetError(f"{target}: the copy would overwrite this file; rename it, or work in another folder")
    write_text(target, _portable_text(known[name]))
    return target


def earlier_output(stage: Path, path: Path) -> Path:
    """Resolve the path of an earlier stage's output, or list the commands that would make it."""
    if not path.exists():
        commands = re.findall(r"^#(   tnet-.*)", _portable_text(stage), re.MULTILINE)
        heading = f"this stage needs {path} from an earlier one; it comes after these commands:"
        raise TnetError("\n".join([heading, *commands[:-1]]))
    return path.resolve()
