import json
import subprocess
import sys

import pytest

from games import TINY_FLAGS
from jromance import cli
from jromance.__main__ import COMMANDS, dispatch
from jromance.analysis.terminal import results_table
from jromance.benchmarks.cases import benchmark
from jromance.benchmarks.record import Record
from jromance.utils.errors import InputError

FIELDS = ["attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return", "max_spent"]


def command(*words):
    return cli.run(dispatch, [str(word) for word in words])


def module(name, *words, cwd=None):
    words = [sys.executable, "-m", f"jromance.{name}", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=True, cwd=cwd).stdout


def test_train_makes_a_folder_and_ends_with_a_table_and_the_next_command(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert command("train", *TINY_FLAGS, "--Harden.Steps=2.048e3", "--env-option", "prize=20") == 0
    (run,) = (tmp_path / "runs").iterdir()
    printed = capsys.readouterr()
    assert "Device: " in printed.err
    assert "steps/s" in printed.err
    for expected in ("before", "after", "own", f"python -m jromance.audit runs/{run.name}"):
        assert expected in printed.out


def test_a_narrow_terminal_loses_no_name_and_no_digit(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "30")
    row = {"attack": "planner-any", "budget": 8, "radius": None, "episodes": 4, "mean_return": 12.5}
    rows = [row | {"seed": seed, "win_rate": wins} for seed, wins in enumerate((0.8, 0.9))]
    cli.show(results_table(rows, "a game"))
    assert "planner-any 8 85.0 [21.5, 100.0] 12.5 ± 0.0" in " ".join(
        capsys.readouterr().out.split()
    )


def test_evaluate_writes_json_alone(tiny_run):
    rows = json.loads(
        module("evaluate", tiny_run.path, "--attack", "none", "random", "--episodes", 5, "--json")
    )
    assert [list(row) for row in rows] == [[*FIELDS, "norm", "victims", "threat"]] * 4
    assert [(row["budget"], row["seed"]) for row in rows] == [(None, 0), (None, 1), (1, 0), (1, 1)]


def test_audit_leads_with_the_worst_case_and_writes_the_same_rows(tiny_audit, capsys):
    again = ["audit", "examples.echo:Echo", "--config", tiny_audit.path / "config.toml"]
    again += ["--attack", "examples.ambush:Ambush", "--out", tiny_audit.path]
    assert command(*again) == 0
    printed = capsys.readouterr().out
    assert printed.strip().startswith("Worst case")
    for expected in ("no limit", "by budget", "by radius", "reached the cap", "wolfpack forced"):
        assert expected in printed
    assert command(*again, "--json") == 0
    assert [list(row)[:8] for row in json.loads(capsys.readouterr().out)] == [FIELDS] * 16


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "did you mean 'train'"),
        (["train", "--budjet", "3"], "did you mean --budget"),
        (["train", "--population", "3"], "did you mean --attacker.population"),
        (["train", "--budget", "-1"], "budget cannot be"),
        (["train", "--seed", "5"], "give --first-seed 5"),
        (["train", "--env", "jaxmarl/MPE_simple_tag_v3"], "cooperative games"),
        (["train", "--env", "2s3z"], "smax/2s3z or smac-sim/2s3z or smac/2s3z"),
        (["train", "--env", "cartpole"], "there are smax/MAP"),
        (["train", "--init", "mine:Net"], "names a policy, which can be attacked but not trained"),
        (["train", "--env-option", "prey=1", "--env-option", "prey=2"], "gives prey twice"),
        (["train", "--method", "romao", "--radius", "-1e3"], "greater than or equal to 0"),
        (["train", "--env", "smax/MMM"], "smac-sim/MMM"),
        (["train", "--env-option", "prey"], "NAME=VALUE"),
        (["train", "--config", "absent.toml"], "cannot read absent.toml"),
        (["train", *TINY_FLAGS, "--track", "tensorbored"], "did you mean 'tensorboard'"),
        (["report", "absent"], "absent does not exist"),
        (["report", "."], "not a run folder"),
        (["replay", ".", "--out", "clip.avi"], "must name a .gif"),
        (["replay", ".", "--out", "clip.gif", "--frames", "3"], "no effect on a clip"),
        (["evaluate", ".", "--budget", "2", "-1"], "budget cannot be"),
        (["evaluate", ".", "--label", "a", "--label", "b"], "both 'a' and 'b'"),
        (
            ["evaluate", ".", "--attack", "random", "--label", "randon=b"],
            "neither a team nor an attack",
        ),
        (["evaluate", "zoo:smac-sim/9z/league"], "the zoo has no"),
        (["train", *TINY_FLAGS, "--label", " "], "label cannot be"),
        (["audit", "team", "--generator", "pbt"], "did you mean 'pba'"),
        (["train", *TINY_FLAGS, "--memory", "0"], "memory cannot be 0"),
        (["sweep", "--vary", "budget", "--out", "x"], "takes NAME=VALUE"),
        (["sweep", "--vary", "budjet=1,2", "--out", "x"], "did you mean 'budget'"),
        (["sweep", "--vary", "budget=1,-2", "--out", "x"], "budget cannot be"),
        (["sweep", "--vary", "radius=1,2", "--out", "x"], "radius has no effect"),
        (["sweep", "--vary", "budget=1", "--budget", "2", "--out", "x"], "both given and varied"),
        (["sweep", "--vary", "budget=1", "--slurm", "time=5", "--out", "x"], "--cluster slurm"),
        (
            [
                "sweep",
                *TINY_FLAGS,
                "--vary",
                "method=rap",
                "--audit-option",
                "knid=1",
                "--out",
                "x",
            ],
            "did you mean 'kind'",
        ),
        (["evaluate"], "required: TEAM"),
        (["benchmark", "--case", "matched"], "did you mean 'matched-qmix'"),
        (["benchmark", "--peer", "."], "not a JaxMARL checkout"),
    ],
)
def test_bad_input_gets_one_line(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert command(*words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        ["train", "--budget", "-1"],
        ["train", "--env", "smax/2s3y"],
        ["train", "--method", "rap", "--archive.size", "3"],
        ["audit", "absent"],
        ["evaluate", "absent"],
        ["report", "absent"],
    ],
)
def test_refusals_come_before_the_slow_imports(words, tmp_path):
    code = "import sys; from jromance.__main__ import main; print(main(), 'flax' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, *words], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout == "2 False\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_help(name):
    assert f"usage: jromance {name}" in module(name, "--help")


@pytest.mark.slow
@pytest.mark.parametrize(("env", "kind"), [("smax/3m", "both"), ("predator-prey", "actions")])
def test_every_command_runs_on_the_built_in_environments(tmp_path, env, kind):
    """The manual's walkthrough does the same on smac-sim."""
    module("train", "--env", env, "--preset", "smoke", "--out", "team", cwd=tmp_path)
    module("audit", "team", "--kind", kind, "--preset", "smoke", "--out", "audit", cwd=tmp_path)
    (row,) = json.loads(
        module("evaluate", "team", "--attack", "audit", "--episodes", 9, "--json", cwd=tmp_path)
    )
    assert row["episodes"] == 9
    assert (row["win_rate"] is None) == (env == "predator-prey")
    assert (
        module("replay", "team", "--attack", "audit", "--out", "a.gif", cwd=tmp_path) == "a.gif\n"
    )
    assert "Worst case" in module("report", "team", "audit", cwd=tmp_path)
    assert module("export", "team", "--out", "th", cwd=tmp_path).split() == ["th/seed-0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "figure"),
    [
        ("matched-qmix-x2", "ratio_to_in_turn"),
        ("step-smac-sim-x2", "peak_memory_gb"),
        ("second-start-x1", "seconds"),
    ],
)
def test_the_benchmark_gives_a_row_per_case(case, figure):
    (row,) = json.loads(module("benchmark", "--case", case, "--repeats", 1, "--json"))
    assert (row["case"], row["seeds"]) == (case, int(case[-1]))
    assert min(row["steps_per_second"], row["compile_seconds"], row[figure]) > 0


@pytest.mark.slow
def test_the_benchmark_times_a_command_and_keeps_a_record(tmp_path):
    (row,) = benchmark("smoke-3m", repeats=1, record=tmp_path / "record.json")
    assert row["new_compiles"] == 0
    assert min(row[f"{name}_seconds"] for name in ("cold", "warm", "again", "limit")) > 0
    assert list(json.loads((tmp_path / "record.json").read_text())["cases"]) == ["smoke-3m"]


def test_a_record_keeps_to_one_machine_and_spares_other_files(tmp_path):
    path = tmp_path / "record.json"
    for case, seconds in (("a", 1.0), ("b", 2.0), ("a", 3.14159)):
        Record(path).add({"case": case, "seconds": seconds})
    kept = json.loads(path.read_text())
    assert {name: row["seconds"] for name, row in kept["cases"].items()} == {"a": 3.142, "b": 2}
    for content, cause in ((kept | {"machine": "another"}, "another machine"), ([], "no record")):
        path.write_text(json.dumps(content))
        with pytest.raises(InputError, match=cause):
            benchmark("export", record=path)
        assert json.loads(path.read_text()) == content
