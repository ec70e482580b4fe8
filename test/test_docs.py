"""The manual's examples: Python and commands run, files load and links lead somewhere."""

import re
import shlex
from pathlib import Path
from string import Template

import pytest
from stand_ins import WRITERS

from tta.cli import app
from tta.cli.options import spread_lists
from tta.model.sidecar import Sidecar
from tta.offline.train.split import Split
from tta.views.coefficient_file import CoefficientFile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("weights/*/README.md")]


SMALL = {
    "simulate": "--count 1 --spacing 12 12 12",
    "train": "--iterations 1 --batch 1 --validation-patches 1",
    "fit": "--views views.json",
}


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def blocks(language):
    return [(page.name, block) for page in PAGES for block in blocks_of(page, language)]


def commands(page):
    """Each `autopet-tta` command of the page. Those under torchrun are taken as one process."""
    script = "".join(blocks_of(page, "sh")).replace("\\\n", " ")
    lines = Template(script).safe_substitute(dict(re.findall(r'(\w+)="(.*)"', script))).splitlines()
    found = (re.search(r"(?:^autopet-tta|-m tta\.cli) (.+)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


def shrunk(words):
    """The last of a repeated option wins."""
    extra = SMALL.get(words[0], "")
    if words[0] == "train" and "--start-from" not in words:
        extra += " --spacing 12 12 12 " + (
            "--patch 64 --width 12 --window 2" if "swin" in words else "--patch 32 --width 4"
        )
    if "--early-patch" in words:
        extra += " --patch 48 --early-patch 32"
    return words + extra.split()


@pytest.mark.parametrize(("page", "code"), blocks("python"), ids=[page for page, _ in blocks("python")])
def test_python_runs(page, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ct.nii.gz", "suv.nii.gz":
        WRITERS[name](Path(name))
    exec(compile(code, page, "exec"), {})


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOPET_TTA_MODELS", str(tmp_path))  # where a stand-in counts as installed
    for words in map(shrunk, commands(page)):
        output = words[words.index("-o") + 1] if "-o" in words else None
        for path in map(Path, set(words) - {output}):
            if str(path) in WRITERS and not path.exists():
                WRITERS[str(path)](path)
        assert app(spread_lists(words), standalone_mode=False) is None
        assert output is None or Path(output).exists()


@pytest.mark.parametrize(("page", "text"), blocks("json"), ids=[page for page, _ in blocks("json")])
def test_json_loads(page, text):
    schema = {"fitting.md": CoefficientFile, "models.md": Sidecar, "training.md": Split}[page]
    assert schema.model_validate_json(text).model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
