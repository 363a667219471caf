import pytest
from rich.console import Console

from jromance.analysis.statistics import half_width
from jromance.analysis.terminal import results_table


def render(win_rates, attack="random"):
    common = {"attack": attack, "budget": 8, "radius": None, "episodes": 100, "mean_return": 12.0}
    rows = [common | {"seed": seed, "win_rate": rate} for seed, rate in enumerate(win_rates)]
    console = Console(width=100, record=True)
    console.print(results_table(rows, "smax/3m"))
    return console.export_text()


def test_students_interval_by_hand():
    assert half_width([1, 2, 3]) == pytest.approx(4.3027 / 3**0.5, rel=1e-4)


def test_intervals_are_over_seeds_and_one_seed_has_none():
    assert "20.0 ± 24.8" in render([0.1, 0.2, 0.3])
    assert "±" not in render([0.1])


def test_a_game_with_no_win_shows_returns_only():
    assert "win" not in render([None, None])


def test_names_stay_text():
    assert "runs/[bold]x[/]" in render([0.5], attack="runs/[bold]x[/]")
