"""Hardening helps, on games whose best answers are known."""

from jromance.api import Attack, Perturbation, evaluate, force_worst_action, train

SMALL = {"preset": "smoke", "quiet": True}
LEARNING = {"updates": 4, "batch_windows": 16, "replay_windows": 128, "learning_rate": 5e-3}


class Trip(Attack):
    """Waits for the short road, which is the best use of a budget of 1."""

    def perturb_actions(self, params, carry, scene, decision, key):
        return carry, force_worst_action(2 * (1 - scene.timestep.state[1]), scene, decision)


class Shout(Attack):
    """Adds the whole radius to the wrong side of the coin that agent 0 sees."""

    def perturb_observations(self, params, carry, scene, key):
        return carry, Perturbation(0, scene.radius * (scene.timestep.observations[0] == 0))


def start_and_hardened(tmp_path, env, attack, limit, **method):
    pretrain = LEARNING | {"steps": 16_384, "epsilon_steps": 8192}
    start = train(
        env=env,
        method="vanilla",
        pretrain=pretrain,
        harden={"steps": 0},
        out=tmp_path / "start",
        **SMALL,
    )
    harden = LEARNING | {"steps": 65_536, "epsilon_start": 0.3, "epsilon_steps": 32_768}
    hardened = train(
        init=start, harden=harden, out=tmp_path / "hardened", **limit, **method, **SMALL
    )
    return [
        [row["mean_return"] for row in evaluate(team, ["none", attack], episodes=128, **limit)]
        for team in (start, hardened)
    ]


def test_romance_gives_up_the_short_road(tmp_path):
    attacker = {"updates": 4, "batch_windows": 4, "learning_rate": 5e-3}
    returns = start_and_hardened(
        tmp_path, "games:Fork", Trip(), {"budget": 1}, method="romance", attacker=attacker
    )
    assert returns == [[20, 0], [14, 14]]


def test_romao_stops_trusting_a_loud_lie(tmp_path):
    attacker = {"obs_attacker": {"updates": 4, "pool_size": 8}, "hyar": {"warm_up_updates": 200}}
    start, hardened = start_and_hardened(
        tmp_path, "games:Wager", Shout(), {"radius": 1}, method="romao", **attacker
    )
    # One agent is misled at every step: 4 x (1 - 3). A team that always passes gets 4.8.
    assert start[0] == 8
    assert start[1] <= -8
    assert hardened[1] > 2
