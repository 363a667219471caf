import pytest
from rich.console import Console

from jromance.analysis.statistics import estimate, mean_over_maps
from jromance.analysis.terminal import audit_summary, results_table


def render(win_rates, attack="random"):
    common = {"attack": attack, "budget": 8, "radius": None, "episodes": 100, "mean_return": 12.0}
    rows = [common | {"seed": seed, "win_rate": rate} for seed, rate in enumerate(win_rates)]
    console = Console(width=100, record=True)
    console.print(results_table(rows, "smax/3m"))
    return console.export_text()


def test_students_interval_by_hand():
    assert estimate([1, 2, 3]).half_width == pytest.approx(4.3027 / 3**0.5, rel=1e-4)


def test_an_interval_of_wins_stays_within_0_to_100():
    assert "20.0 [0.0, 44.8]" in render([0.1, 0.2, 0.3])
    assert "50.0 [0.0, 100.0]" in render([0.4, 0.6])
    assert "90.0 [65.2, 100.0]" in render([0.8, 0.9, 1])


def test_the_bootstrap_over_maps_by_hand():
    # Each map's mean is resampled apart: 0, 50 or 100 on the first, and always 40 on the second.
    assert mean_over_maps([[0, 100], [40, 40, 40]]) == (45, 20, 70, None)
    assert mean_over_maps([[0, 100], [40]]) == (45, None, None, None)


def test_intervals_are_over_seeds_and_one_seed_has_none():
    assert "50.0 ± 24.8" in render([0.4, 0.5, 0.6])
    assert "±" not in render([0.1])


def test_a_game_with_no_win_shows_returns_only():
    assert "win" not in render([None, None])


def test_names_stay_text():
    assert "runs/[bold]x[/]" in render([0.5], attack="runs/[bold]x[/]")


def test_an_attack_with_both_hooks_is_compared_within_each_limit():
    def row(attack, budget, radius, win_rate):
        common = {"seed": 0, "episodes": 9, "mean_return": 1.0, "max_spent": 1}
        return common | {"attack": attack, "budget": budget, "radius": radius, "win_rate": win_rate}

    rows = [row("both", 8, 10, 0.5), row("wolfpack", 8, None, 0.9), row("pgd", None, 10, 0.3)]
    sweep = [
        row("both", 8, 5, 0.1),
        row("both", 8, 20, 0),
        row("both", 4, 10, 0.6),
        row("both", 8, 0, 0.7),
    ]
    console = Console(width=100, record=True)
    console.print(*audit_summary({"results": rows, "sweep": sweep}, "smax/3m"))
    text = " ".join(console.export_text().split())
    assert "budget 8, radius 10 both at budget 8, radius 5 10.0" in text
    assert "budget 8 both at budget 8, radius 0 70.0" in text
    assert "radius 10 pgd 30.0" in text
    assert "both 60.0 50.0" in text  # By budget, at radius 10 alone.


def test_the_worst_case_counts_a_smaller_budget_but_not_a_larger():
    def row(attack, budget, win_rate):
        common = {"radius": None, "seed": 0, "episodes": 9, "mean_return": 1.0, "max_spent": 1}
        return common | {"attack": attack, "budget": budget, "win_rate": win_rate}

    rows, sweep = (
        [row("random", 8, 0.9), row("fresh", 8, 0.6)],
        [row("fresh", 2, 0.4), row("fresh", 16, 0.1)],
    )
    console = Console(width=100, record=True)
    console.print(audit_summary({"results": rows, "sweep": sweep}, "smax/3m")[0])
    assert "budget 8 fresh at 2 40.0" in " ".join(console.export_text().split())
