import numpy as np
import pandas as pd
import pytest

from experiments import pages
from experiments.__main__ import EXPERIMENTS, main
from experiments.comparing import PAPERS, beside_the_papers, per_seed
from experiments.declaring import Experiment, methods
from experiments.scheduling import Cell, Choices, Workshop
from jromance import cli
from jromance.api import InputError, audit
from jromance.settings.resolution import resolve
from jromance.settings.schema import TrainSettings
from jromance.training.cluster.scheduler import Cluster
from jromance.utils.paths import user_path


def command(*words):
    return cli.run(main, [str(word) for word in words])


def test_a_dry_run_gives_the_cost_and_writes_nothing(tmp_path, capsys):
    words = "romao-table-1", "--maps", "3m", "--seeds", 2, "--out", tmp_path / "new", "--dry-run"
    assert command(*words) == 0
    # Two seeds of a start of 1.47M steps and four methods of 4.19M; each method has one test.
    assert "0 of 9 jobs are finished. The rest take up to 36.5M steps" in capsys.readouterr().out
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("options", [[], ["--family", "smax"], ["--preset", "paper"]])
def test_all_can_be_planned(tmp_path, options):
    assert command("all", *options, "--out", tmp_path, "--dry-run") == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["romance-table-9"], "did you mean 'romance-table-"),
        (["romance-table-1", "--maps", "2s3y"], "did you mean '2s3z'"),
        (["romance-table-1", "--teams", "rapp"], "did you mean 'rap'"),
        (["romance-table-1", "--family", "smax", "--maps", "MMM"], "no such teams on such maps"),
        (["romance-table-1", "--seeds", "0"], "seeds cannot be"),
    ],
)
def test_bad_input_gets_one_line(words, message, tmp_path, capsys):
    assert command(*words, "--out", tmp_path) == 2
    assert message in capsys.readouterr().err


def test_methods_share_a_start_and_test_attackers_come_from_other_seeds(tmp_path):
    shop = Workshop(Choices(tmp_path), "smac-sim/2s3z")
    for name in ("romance-table-1", "romance-budget"):
        list(shop.schedule(EXPERIMENTS[name]))
    hardened = [values for values in shop._teams.values() if "init" in values]
    assert len(hardened) == 5 + 4  # Budget 8 is Table 1's ROMANCE.
    assert len({(values["init"], values["log.attack"]) for values in hardened}) == 1
    assert shop._teams[tmp_path / "smac-sim-2s3z/unseen/team"]["first_seed"] == 1000
    assert max(len(step.task.folders) for step in shop.tasks()) == 5


def test_the_papers_figure_stands_beside_ours_but_not_beside_smax():
    common = {"team": "romance", "attack": "unseen", "budget": 8, "radius": None, "mean_return": 1}
    rows = pd.DataFrame([common | {"win_rate": rate} for rate in (0.8, 0.9)]).astype(
        {"radius": float}
    )
    assert beside_the_papers(
        rows.assign(env="smac-sim/2s3z"), Experiment("", (), methods("rap", "wall"))
    ) == [
        ["win %", "seeds", "unseen"],
        ["rap", "0", "(64.1)"],
        ["wall", "0", ""],
        ["romance", "2", "85.0 [21.5, 100.0] (81.6)"],
    ]
    smax = beside_the_papers(rows.assign(env="smax/2s3z"), Experiment("", (), methods("romance")))
    assert smax[1] == ["romance", "2", "85.0 [21.5, 100.0]"]
    rows = rows.assign(env="smac-sim/MMM", caveat="unchecked")
    assert beside_the_papers(rows.assign(env_version="2"))[0][0] == "win % (version 2; unchecked)"
    with pytest.raises(InputError, match="several versions of smac-sim/MMM"):
        beside_the_papers(rows.assign(env_version=["1", "2"]))


def test_a_table_shows_its_own_papers_figures_alone():
    row = {
        "env": "smac-sim/3m",
        "team": "vanilla",
        "attack": "none",
        "win_rate": 1.0,
        "mean_return": 1,
    }
    rows = pd.DataFrame([row]).assign(budget=np.nan, radius=np.nan)
    cells = [
        beside_the_papers(rows, EXPERIMENTS[f"{paper}-table-1"])[1][2]
        for paper in ("romance", "romao")
    ]
    assert cells == ["100.0 (97.9)", "100.0"]


def test_a_record_has_an_audits_worst_cases_and_breaking_limits(tiny_audit):
    rows = per_seed([Cell("echo", tiny_audit.path)]).set_index("attack")
    on_actions = rows[rows.budget.notna() & ~rows.index.str.startswith("worst")]
    assert rows.win_rate["worst-any"] <= on_actions.win_rate.min()
    assert rows.breaks_at.dropna().tolist() == [
        row["low"] if row["value"] is None else row["value"] for row in tiny_audit.breaking
    ]


def test_those_rows_have_the_games_version_too():
    rows = per_seed([Cell("plain", user_path("zoo:smac-sim/2s3z/attackers"))])
    assert set(rows.env_version[rows.attack.str.match("worst|breaking")]) == {"2"}


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("name", ["romance-table-1-extended", "romao-table-1"])
def test_an_experiments_teams_get_equal_steps_and_equal_tests(name, preset, tmp_path):
    shop = Workshop(Choices(tmp_path, preset=preset), "smac-sim/2s3z")
    list(shop.schedule(EXPERIMENTS[name]))
    stages = [
        resolve(TrainSettings, one, {}).harden for one in shop._teams.values() if "init" in one
    ]
    sizes = [
        (one.steps, (one.attacker_turns + one.team_turns) * one.envs * one.window) for one in stages
    ]
    assert len({-(-steps // generation) * generation for steps, generation in sizes}) == 1
    calls = [step.task.call for step in shop.steps.values()]
    limits = [call.keywords or call.args[-1] for call in calls]
    assert {one.get("budget", one.get("radius")) for one in limits} in ({8, 14}, {5})
    assert all(call.keywords["minutes"] == 0 for call in calls if call.func is audit)


def test_each_published_figure_belongs_to_a_declared_team():
    declared = {label for experiment in EXPERIMENTS.values() for label in experiment.teams}
    assert {team for path in PAPERS.glob("*.csv") for team in pd.read_csv(path).team} <= declared


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_the_docs_tables_are_those_of_the_results(page):
    text = page.read_text(encoding="utf-8")
    assert pages.TABLE.search(text) or pages.speed.TABLE.search(text)
    assert pages.rebuilt(text) == text


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs_at_smoke_size(name, tmp_path_factory, monkeypatch, capsys):
    def in_this_process(cluster, tasks, root):
        """Which saves starting JAX for each task; the launcher has tests of its own."""
        waiting = [task for task in tasks if not task.is_finished]
        while waiting:
            task = next(
                one for one in waiting if all((need / "result").exists() for need in one.needs)
            )
            task.call()
            waiting.remove(task)

    monkeypatch.setattr(Cluster, "run", in_this_process)
    out = tmp_path_factory.getbasetemp() / "papers"
    assert (
        command(name, "--maps", "games:Bridge", "--preset", "smoke", "--seeds", 1, "--out", out)
        == 0
    )
    rows = pd.read_csv(out / "reports" / name / "results.csv")
    assert set(rows.team) == set(EXPERIMENTS[name].teams)
    assert EXPERIMENTS[name].title in (out / "reports" / name / "index.html").read_text(
        encoding="utf-8"
    ).replace("&#39;", "'")
