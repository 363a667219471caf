"""The simulator against data from the real game."""

import numpy as np
import pytest

from experiments import fidelity, recordings
from jromance_envs.smac_sim.env import CHECKED_MAPS


def test_recorded_positions_give_the_recorded_observations_and_rewards(reference):
    errors = recordings.encoding_errors(recordings.load(reference))
    assert errors["positions"] > 30_000
    assert errors["observations_differ"] == errors["masks_differ"] == 0
    assert max(errors["state_error"], errors["reward_error"]) < 1e-5


def test_recorded_actions_give_about_the_recorded_hit_points(reference):
    errors = recordings.replay_errors(recordings.load(reference))
    assert errors["agent_error"] <= 6.6
    assert errors["enemy_total"] == pytest.approx(errors["real_enemy_total"], abs=0.5)
    assert errors["enemy_error"] <= 2.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [("3m", 90), ("2s3z", 90), ("3s_vs_3z", 90), ("8m", 75), ("MMM", 75), ("1c3s5z", 75)],
)
def test_real_game_teams_win(reference, name, least):
    episodes = 1024 if name == "1c3s5z" else 128  # That team is near its bound.
    assert np.mean(list(fidelity.win_rates(reference, name, False, episodes).values())) >= least


@pytest.mark.slow
def test_teams_score_about_what_their_logs_say(reference):
    errors = fidelity.logged_teams(reference, 256).groupby("map").error.mean()
    assert set(errors.index) <= set(CHECKED_MAPS)
    assert errors.drop(["5m_vs_6m", "8m"]).max() <= 8
    assert errors.max() <= 12  # Those two miss the aim of 8, as docs/fidelity.md says.


@pytest.mark.slow
def test_the_authors_attackers_do_as_in_the_game(reference):
    rates = fidelity.win_rates(reference, "2s3z", True, 256)
    assert abs(fidelity.logged_errors(rates)).mean() <= 7
    means = fidelity.by_method(rates)
    assert means["vanilla"] < means["rarl"] < min(means["rap"], means["romance"])
