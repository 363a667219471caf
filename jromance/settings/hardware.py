"""How training's defaults change for a GPU, which is paid by the kernel and not by the game."""

from jromance.utils.types import Values

GAMES, WINDOW = 256, 16
FEWER_UPDATES = {"pretrain": 1, "harden": 2}
"""A new team needs every gradient step that it gets on a CPU. Later, larger ones do as well."""
ATTACKERS = ("attacker", "obs_attacker")


def for_gpu(usual: Values) -> Values:
    """What changes in a CPU's `usual` settings. A generation plays and replays as many steps."""
    values: Values = {}
    for stage, fewer in FEWER_UPDATES.items():
        longer = GAMES * WINDOW // (usual[f"{stage}.envs"] * usual[f"{stage}.window"])
        shorter, is_harden = usual[f"{stage}.window"] // WINDOW, stage == "harden"
        turns = ["team_turns", *["attacker_turns"] * is_harden]
        values |= {f"{stage}.envs": GAMES, f"{stage}.window": WINDOW}
        values |= {f"{stage}.{name}": usual[f"{stage}.{name}"] // longer for name in turns}
        values[f"{stage}.target_every"] = usual[f"{stage}.target_every"] / longer
        for learner in (stage, *ATTACKERS * is_harden):
            values[f"{learner}.updates"] = usual[f"{learner}.updates"] * longer / fewer
            values[f"{learner}.batch_windows"] = usual[f"{learner}.batch_windows"] * shorter * fewer
            values[f"{learner}.replay_windows"] = usual[f"{learner}.replay_windows"] * shorter
    # A turn's games must fit in the replay of each attacker, and these hold about four turns.
    values["attacker.replay_windows"] *= longer
    values["hyar.updates"] = usual["hyar.updates"] * longer
    values["hyar.warm_up_turns"] = usual["hyar.warm_up_turns"] // longer
    return values | {"ppo.minibatches": 2 * usual["ppo.minibatches"]}
