"""Reports on copies of a run, with scores put in by hand."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import contents, edit_json
from jromance.analysis.plots import looks
from jromance.analysis.statistics import rank_sum_mark, rank_sum_tails
from jromance.api import InputError, report, train
from jromance.loading.studies import read_sources, read_studies
from jromance.storage.folder import open_folder
from reports import NASTY, TEMPLATE, as_audit, made_up, read


def test_rank_sum_marks_by_hand():
    # Four above four has a two-sided chance of 2/70; with one pair swapped, 4/70.
    assert rank_sum_mark([5, 6, 7, 8], [1, 2, 3, 4]) == "+"
    assert rank_sum_mark([1, 2, 3, 4], [5, 6, 7, 8]) == "-"
    assert rank_sum_mark([4, 6, 7, 8], [1, 2, 3, 5]) == "≈"
    assert rank_sum_mark([1, 1, 1, 1], [1, 1, 1, 1]) == "≈"
    assert rank_sum_mark([5, 6, 7], [1, 2, 3, 4]) == ""


def test_the_rank_sum_test_counts_ties():
    # Of 252 ways to pick five of the ten, 6 take only hundreds.
    perfect, others = np.full(5, 100), np.array([100, 99, 99, 98, 97])
    assert 2 * rank_sum_tails(perfect, others)[1] == pytest.approx(2 * 6 / 252)
    assert (rank_sum_mark(perfect, others), rank_sum_mark(others, perfect)) == ("+", "-")
    assert rank_sum_mark(np.repeat(perfect, 20), np.repeat(others, 20)) == "+"
    assert rank_sum_mark(np.ones(60), np.ones(60)) == "≈"


def test_rows_and_columns_are_in_the_order_of_their_numbers(tmp_path, tables_only):
    for budget in (12, 4, 8):
        run = made_up(tmp_path / f"runs/budget={budget}", [0.5], budget=budget)
        edit_json(run / "results.json", lambda rows, budget=budget: rows[1].update(budget=budget))
    text = read(report(tmp_path / "runs", out=tmp_path / "out"))
    for name in ("romance", "random"):
        assert re.findall(rf"{name} \(budget (\d+)\)", text)[:3] == ["4", "8", "12"]


def test_a_table_by_hand(tmp_path, tables_only):
    made_up(tmp_path / "runs/a", [0.1, 0.2, 0.3, 0.4], method="rap")
    made_up(tmp_path / "runs/b1", [0.5, 0.6])
    made_up(tmp_path / "runs/b2", [0.7, 0.8], first_seed=2)
    page = report(tmp_path / "runs", out=tmp_path / "out")
    assert "| rap | 4 | **100.0 ± 0.0** ≈ | 25.0 ± 20.5 - |" in read(page)
    assert "| romance | 4 | **100.0 ± 0.0** | **65.0 ± 20.5** |" in read(page)
    assert "Caution" not in read(page)
    assert "Worst" not in read(page)
    assert r"25.0 {\scriptsize $\pm$ 20.5} $-$ \\" in read(page, "tables.tex")
    cell = pd.read_csv(page.parent / "tables.csv").iloc[1]
    assert (cell.method, cell["mean"], cell.seeds, cell.mark) == ("rap", 25, 4, "worse")
    assert "**65.0 ± 20.5** + |" in read(
        report(tmp_path / "runs", out=tmp_path / "out", reference="rap")
    )


def test_unequal_steps_and_missing_seeds_are_flagged(tmp_path, tables_only):
    runs = [
        made_up(tmp_path / "a", [0.1], steps=1000, method="rap"),
        made_up(tmp_path / "b", [0.5, 0.6]),
    ]
    page = report(runs, out=tmp_path / "out")
    assert "| rap | 1 | **100.0** | 10.0 |" in read(page)
    for name in ("tables.md", "tables.tex", "index.html"):
        assert "Unequal steps of training: rap 1,000; romance 3,072" in read(page, name)
        assert "Missing seeds: rap has 1; romance has 2" in read(page, name)


def test_environments_settings_and_twin_seeds_are_never_pooled(tmp_path, tables_only):
    made_up(tmp_path / "runs/a", [0.1])
    made_up(tmp_path / "runs/b", [0.2], first_seed=1, **{"env_options.prize": 5.0})
    made_up(tmp_path / "runs/c", [0.3], first_seed=2, **{"archive.size": 9})
    made_up(tmp_path / "runs/d", [0.4])
    cells = pd.read_csv(report(tmp_path / "runs", out=tmp_path / "out").parent / "seeds.csv")
    assert cells[cells.attack == "random"][["env", "method"]].to_numpy().tolist() == [
        ["games:Bridge (prize 5.0)", "romance"],
        ["games:Bridge (prize 20.0)", "romance (archive.size 4) (a)"],
        ["games:Bridge (prize 20.0)", "romance (archive.size 9)"],
        ["games:Bridge (prize 20.0)", "romance (archive.size 4) (d)"],
    ]


def test_a_team_from_outside_is_no_seed_of_its_namesake(tmp_path, tables_only):
    runs = (
        made_up(tmp_path / "a", [0.1], first_seed=1),
        as_audit(made_up(tmp_path / "b", [0.2]), "romance"),
    )
    assert "| romance (from outside) | 1 | **100.0** | **20.0** |" in read(
        report(*runs, out=tmp_path / "out")
    )


def test_an_option_that_one_run_leaves_unset_makes_another_environment(tmp_path, tables_only):
    runs = (
        made_up(tmp_path / "a", [0.1]),
        made_up(tmp_path / "b", [0.2], 1, **{"env_options.noise": 0.5}),
    )
    assert re.findall("^## (.*)", read(report(*runs, out=tmp_path / "out")), re.MULTILINE) == [
        "games:Bridge (noise None)",
        "games:Bridge (noise 0.5)",
    ]


def test_a_copy_of_a_run_is_no_further_seed(tmp_path):
    folders = [
        open_folder(path) for path in (TEMPLATE, shutil.copytree(TEMPLATE, tmp_path / "copy"))
    ]
    (once,), (twice,) = (read_studies(read_sources(some)) for some in (folders[:1], folders))
    assert (len(once.results), len(once.metrics)) == (len(twice.results), len(twice.metrics))


def test_names_stay_text(tmp_path):
    page = report(as_audit(made_up(tmp_path / NASTY, [0.5]), NASTY), out=tmp_path / "out")
    assert "<b>" not in read(page, "index.html")
    assert "=1+&lt;b&gt;x_y&amp;50%" in read(page, "index.html")
    assert (
        r"=1+\textless{}b\textgreater{}x\_y\&50\%\$a\$\textbar{}\textbackslash{}input\{z\}"
        in read(page, "tables.tex")
    )
    assert r"| =1+\<b\>x_y\&50%\$a\$\|\\input{z} |" in read(page)
    for name in ("tables.csv", "seeds.csv"):
        assert set(pd.read_csv(page.parent / name).method) == {f"'{NASTY}"}


def test_a_report_replaces_only_its_own_files(tmp_path, tables_only):
    out = tmp_path / "out"
    out.mkdir()
    (out / "tables.md").write_text("mine")
    with pytest.raises(InputError, match=r"tables\.md exists and is not from a report"):
        report(TEMPLATE, out=out)
    assert contents(out) == {"tables.md": b"mine"}
    with pytest.raises(InputError, match="is a run folder"):
        report(TEMPLATE, out=TEMPLATE)
    with pytest.raises(InputError, match="did you mean 'romance'"):
        report(TEMPLATE, out=tmp_path / "new", reference="romanse")


@pytest.mark.parametrize(("name", "text"), [("results", "["), ("results", "[]"), ("skipped", "[")])
def test_a_damaged_table_is_named(tmp_path, name, text):
    (made_up(tmp_path / "a", [0.5]) / f"{name}.json").write_text(text)
    with pytest.raises(InputError, match=f"{name}.json is damaged"):
        report(tmp_path / "a", out=tmp_path / "out")


def test_a_method_keeps_its_colour():
    one, other = looks(["rap", "mine", "romance"]), looks(["ROMANCE"])
    assert one["romance"]["color"] == other["ROMANCE"]["color"]
    assert len({look["color"] for look in one.values()}) == 3


def test_a_whole_report_stands_alone(tiny_run, tiny_audit, tmp_path):
    page = report(tiny_run, tiny_audit, out=tmp_path)
    drawn = {path.name.rpartition("-")[2] for path in (tmp_path / "figures").iterdir()}
    kinds = ("budget", "radius", "search", "learning", "timing", "attackers")
    assert drawn - {"effort.png", "effort.pdf", "effort.csv"} == {
        f"{kind}.{form}" for kind in kinds for form in ("png", "pdf", "csv")
    }
    sources = re.findall(r'(?:src|href)="(.{5})', read(page, "index.html"))
    assert sources == ["data:"] * len(list(tmp_path.glob("figures/*.png")))
    assert (
        "| paper's actions (budget 2) | any actions (budget 2) | observations (radius 2) |"
        in read(page)
    )
    assert "### Breaking limits" in read(page)
    episodes = pd.read_csv(tmp_path / "episodes.csv")
    assert len(episodes) == len(tiny_run.episodes) // 2 + len(tiny_audit.episodes)
    report(tiny_run, out=tmp_path)
    assert not list(tmp_path.glob("figures/*radius*"))


@pytest.mark.slow
def test_romaos_pool_is_mapped_and_its_alternation_drawn(tmp_path):
    run = train(
        env="games:Gauges", method="romao", preset="smoke", out=tmp_path / "run", quiet=True
    )
    assert [row["place"] for row in run.table("attackers")] == [0, 1]
    report(run, out=tmp_path / "out")
    assert (
        len([*tmp_path.glob("out/figures/*pool.*"), *tmp_path.glob("out/figures/*alternation.*")])
        == 6
    )
