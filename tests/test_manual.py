"""The manual's code, its links, and the notebooks."""

import importlib.util
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import jax
import nbformat
import pytest
from nbclient import NotebookClient

import jromance
import jromance_envs
from jromance import api, cli
from jromance.__main__ import COMMANDS, dispatch
from jromance.settings.resolution import read_given, resolve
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
    monkeypatch.setattr(
        "jromance.cli.early_checks.is_import_name", lambda path: True
    )  # Runs are absent.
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


@pytest.mark.slow
def test_the_readme_leads_to_a_latex_table_of_an_own_regularizer(tmp_path):
    (source,) = samples(ROOT / "README.md", "python")
    (tmp_path / "steady.py").write_text(source)
    for words in commands(ROOT / "README.md")[-3:]:
        smoke = ["--preset", "smoke"] * (words[0] != "report")
        words = [*(word for word in words if word != "--quick"), *smoke]
        subprocess.run([sys.executable, "-m", "jromance", *words], cwd=tmp_path, check=True)
    (name,) = re.findall(r"paper/tables/\S+\.tex", (ROOT / "README.md").read_text(encoding="utf-8"))
    rows = re.findall(r"^(\w+) & 1 &", (tmp_path / name).read_text(encoding="utf-8"), re.MULTILINE)
    assert rows == ["ROMANCE", "Steady"]


def test_the_api_page_is_up_to_date():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert runpy.run_path(ROOT / "docs" / "generate_api.py")["rebuilt"](text) == text
    assert [name for name in api.__all__ if f"### {name}\n" not in text] == []


def test_every_public_function_has_a_docstring_or_inherits_one():
    lacking = []
    for package in (jromance, jromance_envs):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            module = importlib.import_module(found.name)
            own = [one for one in vars(module).values() if inspect.getmodule(one) is module]
            members = [
                getattr(owner, name)
                for owner in filter(inspect.isclass, own)
                if not owner.__name__.startswith("_")
                for name in vars(owner)
                if not name.startswith("_")
            ]
            lacking += [
                function.__qualname__
                for one in own + members
                if inspect.isfunction(function := getattr(one, "fget", one))
                and function.__name__[0].isalpha()
                and not inspect.getdoc(one)
            ]
    assert lacking == []


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_at_smoke_size_and_keeps_its_output(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JROMANCE_PRESET", "smoke")
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.source = with_drive_folder(cell.source, tmp_path / "drive")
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
    if path.stem == "quick_start":
        names = ["plain", "plain-audit", "plain-test", "romance", "romance-test"]
        copies = list(tmp_path.glob("drive/smoke/*"))
        assert sorted(copy.name.split(".")[0] for copy in copies) == names
        assert sum(copy.stat().st_size for copy in copies) < 50e6
        run_drive_cell(tmp_path / "later", tmp_path / "drive")
        assert contents(tmp_path / "later") == contents(tmp_path / "runs" / "smoke")


def cell_with(text, path=ROOT / "experiments" / "quick_start.ipynb"):
    (source,) = (one.source for one in nbformat.read(path, 4).cells if text in one.source)
    return source


def with_drive_folder(source, folder):
    return source.replace('DRIVE_FOLDER = ""', f"DRIVE_FOLDER = {str(folder)!r}")


def run_drive_cell(runs, folder):
    names = {"Path": Path, "PRESET": "smoke", "RUNS": runs}
    exec(with_drive_folder(cell_with("DRIVE_FOLDER ="), folder), names)
    return names


def contents(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }


@pytest.fixture
def runs(tmp_path):
    for name in ("format-2", "format-2-evaluation"):
        shutil.copytree(ROOT / "tests" / "data" / name, tmp_path / "runs" / name)
    return tmp_path / "runs"


def test_only_finished_runs_go_to_drive_and_they_come_back_whole(runs, tmp_path):
    finished, drive = contents(runs), tmp_path / "my drive [2]"
    shutil.copytree(ROOT / "tests" / "data" / "format-2-unfinished", runs / "unfinished")
    run_drive_cell(runs, drive)["keep_finished_runs"]()
    assert len(list(drive.glob("smoke/*"))) == 2
    run_drive_cell(tmp_path / "later", drive)
    assert contents(tmp_path / "later") == finished


def test_without_a_drive_folder_nothing_is_copied(runs, tmp_path):
    before = contents(tmp_path)
    run_drive_cell(runs, "")["keep_finished_runs"]()
    assert contents(tmp_path) == before


def test_nothing_on_drive_or_on_the_disk_is_replaced(runs, tmp_path):
    drive = tmp_path / "drive"
    run_drive_cell(runs, drive)
    (drive / "smoke" / "notes.1.zip").write_text("mine")
    with zipfile.ZipFile(drive / "smoke" / "photos.1.zip", "x") as archive:
        archive.writestr("run.json", "mine")
    before = contents(drive)
    shutil.rmtree(runs / "format-2")
    shutil.copytree(ROOT / "tests" / "data" / "format-2-romao", runs / "format-2")
    newer = contents(runs)
    run_drive_cell(runs, drive)
    assert contents(runs) == newer
    assert before.items() < contents(drive).items()
    run_drive_cell(tmp_path / "later", drive)
    assert contents(tmp_path / "later") == newer


@pytest.mark.parametrize("cut", ["by an interrupt", "by a lost machine"])
def test_a_cut_copy_is_not_brought_back_and_is_made_again(cut, runs, tmp_path, monkeypatch):
    drive, write = tmp_path / "drive", zipfile.ZipFile.write

    def interrupted(archive, path, name):
        if len(archive.namelist()) == 2:
            raise KeyboardInterrupt
        write(archive, path, name)

    if cut == "by an interrupt":
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(zipfile.ZipFile, "write", interrupted)
            run_drive_cell(runs, drive)
    else:
        run_drive_cell(runs, drive)
        for copy in drive.glob("smoke/*"):
            copy.write_bytes(copy.read_bytes()[: copy.stat().st_size // 2])
    run_drive_cell(tmp_path / "later", drive)
    assert contents(tmp_path / "later") == {}
    run_drive_cell(runs, drive)
    run_drive_cell(tmp_path / "later", drive)
    assert contents(tmp_path / "later") == contents(runs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_install_cell_keeps_jax_and_notices_an_upgrade_of_what_is_imported(
    path, tmp_path, monkeypatch
):
    module, find_spec = types.ModuleType("preloaded"), importlib.util.find_spec
    module.__file__ = str(tmp_path / "preloaded.py")
    Path(module.__file__).touch()

    def pip(command, **options):
        assert f"jax=={jax.__version__}" in command
        Path(module.__file__).unlink()
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setitem(sys.modules, "preloaded", module)
    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: name != "jromance_envs" and find_spec(name)
    )
    with pytest.raises(AssertionError, match=r"Upgraded \['preloaded'\]: .*Restart"):
        exec(cell_with("SOURCE =", path), {})
