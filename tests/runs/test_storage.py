"""Awkward paths, other people's files, and a machine that fails."""

import contextlib
import gc
import os
import random
import resource
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from games import TINY, TINY_FLAGS
from helpers import DATA, assert_same_run, contents, copy_of, stop_after
from jromance import cli
from jromance.__main__ import dispatch
from jromance.api import InputError, audit, defend, evaluate, export, replay, report, train
from jromance.storage import checkpoints

PIECES = [
    *("[v2]", "[", "*", "?", "{a,b}", "{", "p$a_$q", "'", '"', " ", "\\", "%j", "%41", "#", "&"),
    *("é", "漢字", "عرب", "\n", "gs:", ".__lock", ":smile:", "<b>", ";", "\udcff"),
]
AWKWARD = "".join(PIECES)
ARRAYS = {"team.a": np.arange(6.0), "steps": np.array([1])}
SMALL_DEFENSE = {"steps": 256, "envs": 4, "hidden_size": 4, "batch_size": 8, "quiet": True}


@contextlib.contextmanager
def files_of_at_most(size):
    """A write beyond the limit fails as one on a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def command(*words):
    return cli.run(dispatch, [os.fspath(word) for word in words])


def test_a_checkpoint_opens_under_any_name(tmp_path):
    draws = random.Random(0)
    names = [*PIECES, *("".join(draws.sample(PIECES, 4)) for _ in range(12))]
    for number, name in enumerate(names):
        folder = tmp_path / str(number) / f"a{name}"
        checkpoints.save(folder / "result", ARRAYS)
        assert list(folder.parent.iterdir()) == [folder], name
        moved = folder.rename(folder.with_name("plain"))
        assert (moved / "result" / "manifest.ocdbt").exists(), name
        np.testing.assert_equal(checkpoints.load(moved.rename(folder) / "result"), ARRAYS)


@pytest.mark.slow
def test_every_command_works_under_an_awkward_name(tiny_run, tmp_path, monkeypatch, capfdbinary):
    (home := tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(home)
    team, attackers = home / f"team{AWKWARD}", f"-{AWKWARD}"
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 1536)
        train(out=team, checkpoint_seconds=0, quiet=True, **TINY)
    assert_same_run(train(out=team, quiet=True, **TINY), tiny_run)
    smoke = {"kind": "actions", "preset": "smoke", "quiet": True}
    found = audit(team, attacks=[team], out=attackers, **smoke)
    assert len(defend(team, **SMALL_DEFENSE)) == 6
    assert len(evaluate(team, found, defense=True, out=f"test{AWKWARD}", episodes=4)) == 2
    exported = export(team)[0]
    assert len(evaluate(exported, found, env=TINY["env"], out="outside", episodes=4, budget=1)) == 1
    assert command("report", home, "--out", home / "report") == 0
    assert "p$a_$q" in (home / "report" / "index.html").read_text(encoding="utf-8")
    assert command("train", *TINY_FLAGS, "--out", team) == 0
    assert shlex.split(os.fsdecode(capfdbinary.readouterr().out).rpartition("team is:")[2])[
        -1
    ] == str(team)
    assert list(tmp_path.iterdir()) == [home]


def test_a_run_that_was_saved_under_a_bracket_or_a_backslash_opens(tmp_path):
    whole = evaluate(DATA / "format-2", "random", episodes=16)
    run = copy_of("format-2-bracket", tmp_path / "proj [v2]")
    assert evaluate(run, "random", episodes=16) == whole
    # Under a backslash, the arrays went to the folder that a slash would have named.
    run = shutil.move(run, tmp_path / "a\\b")
    shutil.move(
        run / "result/ocdbt.process_0", tmp_path / "a/b/result.orbax-checkpoint-tmp/ocdbt.process_0"
    )
    assert evaluate(run, "random", episodes=16) == whole


def test_a_run_leaves_other_files_as_they_are(tiny_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 1536)
        train(out=tmp_path, checkpoint_seconds=0, quiet=True, **TINY)
    names = (
        "checkpoints/notes",
        "checkpoints/1536/d/notes",
        "checkpoints/9999/a",
        "groups/a/metrics.csv",
    )
    mine = {name: name.encode() for name in names}
    for name, content in (mine | {"curves.png": b"my drawing"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    backup = shutil.copytree(
        tmp_path / "checkpoints/1536", tmp_path / "backup", copy_function=os.link
    )
    for _ in range(2):  # To resume it, and then to find it finished.
        assert_same_run(train(out=tmp_path, quiet=True, **TINY), tiny_run)
        left = contents(tmp_path)
        assert {name: left[name] for name in left if name.startswith(("check", "groups"))} == mine
        assert b"my drawing" in left.values()
    assert checkpoints.load(backup)["steps"] == 1536


def test_a_dropped_checkpoint_leaves_no_bytes_for_a_trash_can(tmp_path):
    for step in ("1", "2"):
        checkpoints.save(tmp_path / step, ARRAYS)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(one.open("rb")) for one in tmp_path.glob("1/**/d/*")]
        checkpoints.prune(tmp_path)
        assert {file.read() for file in files} == {b""}
    assert [path.name for path in tmp_path.iterdir()] == ["2"]


def test_a_clip_replaces_only_an_untouched_clip(tmp_path):
    clip, team = tmp_path / "clip.gif", DATA / "format-2-custom"
    first = replay(team, out=clip).read_bytes()
    assert replay(team, out=clip).read_bytes() == first
    for mine in (b"GIF89a mine", first + b"edited"):
        clip.write_bytes(mine)
        with pytest.raises(
            InputError, match=r"clip\.gif exists and is not a clip that replay wrote"
        ):
            replay(team, out=clip)
        assert clip.read_bytes() == mine


def test_a_report_keeps_a_table_that_was_edited(tmp_path, monkeypatch):
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})
    report(DATA / "format-2", out=tmp_path)
    report(DATA / "format-2-romao", out=tmp_path)
    (tmp_path / "tables.tex").write_text("an afternoon's work")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"tables\.tex exists .* or was changed since"):
        report(DATA / "format-2", out=tmp_path)
    assert contents(tmp_path) == before


def test_a_state_with_an_empty_array_and_a_key_is_saved_and_resumed(tmp_path, monkeypatch):
    given = {
        "env": "games:Odd",
        "method": "vanilla",
        "harden": {"steps": 0},
        "preset": "smoke",
        "quiet": True,
    }
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 512)
        train(out=tmp_path / "cut", checkpoint_seconds=0, **given)
    assert_same_run(train(out=tmp_path / "cut", **given), train(out=tmp_path / "whole", **given))


def test_a_full_disk_at_a_checkpoint_takes_one_line_and_loses_nothing(
    tiny_run, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 1536)
        train(out=tmp_path, checkpoint_seconds=0, quiet=True, **TINY)
    words = [sys.executable, "-m", "jromance.train", *TINY_FLAGS, "--out", tmp_path, "--quiet"]
    with files_of_at_most(100_000):
        process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    line = f"error: [Errno 27] File too large: '{tmp_path}/checkpoints/3072'\n"
    assert (process.communicate()[1], process.returncode) == (line, 1)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["1536"]
    assert_same_run(train(out=tmp_path, quiet=True, **TINY), tiny_run)


def test_a_failed_save_leaves_no_write_under_way(tmp_path, caplog):
    draws = np.random.default_rng(0)
    arrays = {f"a{n}": draws.normal(size=20_000 if n % 50 == 0 else 300) for n in range(200)}
    for number in range(20):
        with pytest.raises(OSError, match="too large"), files_of_at_most(100_000):
            checkpoints.save(tmp_path / str(number), arrays)
    gc.collect()  # A task that nobody waited for complains once it is collected.
    assert list(tmp_path.iterdir()) == []
    assert not any(str(tmp_path) in message for message in caplog.messages)


@pytest.mark.parametrize("write", [export, report])
def test_a_full_disk_is_named_and_the_command_can_be_repeated(tmp_path, write, monkeypatch):
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})
    write(DATA / "format-2", out=tmp_path / "whole")
    with pytest.raises(OSError, match=f"too large: '{tmp_path}/out"), files_of_at_most(1500):
        write(DATA / "format-2", out=tmp_path / "out")
    write(DATA / "format-2", out=tmp_path / "out")
    assert contents(tmp_path / "out").keys() == contents(tmp_path / "whole").keys()


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_is_no_error(form):
    reader, writer = os.pipe()
    os.close(reader)
    words = [
        sys.executable,
        "-m",
        "jromance.evaluate",
        DATA / "format-2",
        "--attack",
        "none",
        *form,
    ]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize("name", ["results.json", "run.json"])
def test_a_cut_file_is_named_when_the_command_is_repeated(tiny_run, tmp_path, capsys, name):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    os.truncate(run / name, 300)
    assert command("train", *TINY_FLAGS, "--out", run, "--quiet") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{run / name} is damaged" in line
