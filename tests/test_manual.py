"""The manual's code, its links, and the notebooks."""

import re
import shlex
from pathlib import Path

import jax
import nbformat
import pytest
from nbclient import NotebookClient

from jromance import api, cli
from jromance.__main__ import COMMANDS, dispatch
from jromance.settings.resolving import read_given, resolve
from jromance.settings.schema import TrainSettings

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for folder in (".", "docs", "envs") for page in (ROOT / folder).glob("*.md"))
NOTEBOOKS = sorted((ROOT / "experiments").glob("*.ipynb"))


def samples(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(samples(page, "sh")).replace("\\\n", " ").replace("&& ", "\n").splitlines()
    found = (re.match(r"(?:jromance |python -m jromance\.)(.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def pages_with(read):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if read(page)], ids=lambda page: page.name
    )


@pages_with(lambda page: True)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ], target


@pages_with(commands)
def test_commands_use_real_flags(page, monkeypatch):
    class ParsedError(Exception):
        pass

    def read_and_stop(parser, argv, read=cli.Parser.read):
        raise ParsedError(read(parser, argv))

    monkeypatch.setattr(cli.Parser, "read", read_and_stop)
    monkeypatch.setattr("jromance.refusing.is_import_name", lambda path: True)  # Runs are absent.
    for words in commands(page):
        assert words[0] in COMMANDS
        with pytest.raises(ParsedError):
            dispatch(words)


@pages_with(lambda page: samples(page, "toml"))
def test_settings_files_are_valid(page, tmp_path):
    for sample in samples(page, "toml"):
        (tmp_path / "settings.toml").write_text(sample)
        resolve(TrainSettings, read_given(TrainSettings, tmp_path / "settings.toml", {}), {})


@pytest.mark.slow
@pages_with(lambda page: samples(page, "python"))
def test_python_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "sample"}
    exec("\n".join(samples(page, "python")), names)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["getting-started.md", "extending.md"])
def test_the_walkthroughs_run_at_smoke_size(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with jax.numpy_rank_promotion("allow"):  # jaxmarl's own code relies on it.
        for words in commands(ROOT / "docs" / name):
            smoke = ["--preset", "smoke"] if words[0] in ("train", "audit", "sweep") else []
            assert cli.run(dispatch, [*words, *smoke]) == 0, words


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in api.__all__ if f"`{name}" not in text] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_at_smoke_size_and_keeps_its_output(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JROMANCE_PRESET", "smoke")
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(
        nbformat.v4.new_code_cell("import sys; print('seen', 'jaxmarl' in sys.modules)")
    )
    NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "seen True\n"
    shown = {
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        for kind in output.get("data", ())
    }
    assert {"text/html", "image/png"} <= shown
