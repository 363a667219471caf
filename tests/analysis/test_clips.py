import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from games import Bridge, Ordered
from jromance.analysis.clips import FOOTER, FORCED, HEADER, MISLED, WIDTH
from jromance.api import InputError, replay
from jromance_envs import Sketch, make


class DrawnBridge(Bridge):
    def sketch(self, time, actions):
        places = jnp.array([[1.0, 1], [1, 3]]).at[:, 0].add(time)
        return Sketch(
            np.array([[0, 0], [7, 4]]),
            places,
            np.full(2, 0.3),
            np.full(2, ord("a")),
            jnp.full(2, 0.5),
            jnp.array([1, -1]),
        )


class Stumbling(Ordered):
    def act(self, params, memory, view, key):
        memory, decision = super().act(params, memory, view, key)
        return memory, decision._replace(actions=decision.actions + 1)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setattr("games.DrawnBridge", DrawnBridge, raising=False)


def marked_frames(path, colour):
    """Whether the ground of each frame shows `colour`."""
    with Image.open(path) as clip:
        frames = [
            np.array(frame.convert("RGB"), int)[HEADER:-FOOTER]
            for frame in ImageSequence.Iterator(clip)
        ]
    return [
        bool((np.abs(frame - ImageColor.getrgb(colour)).max(-1) < 16).any()) for frame in frames
    ]


def test_victims_are_marked_at_the_steps_of_the_attack(tmp_path):
    own = {"env": "games:DrawnBridge", "out": tmp_path / "clip.gif"}
    clip = replay(Ordered, attack="examples.ambush:Ambush", budget=2, **own)
    assert marked_frames(clip, FORCED) == [False, False, True, True, False, False]
    assert marked_frames(replay(Ordered, attack="obs-mode3", **own), MISLED) == [True] * 5 + [False]


def test_two_teams_stand_side_by_side_until_both_are_done(tmp_path):
    with Image.open(
        replay(Stumbling, Ordered, env="games:DrawnBridge", out=tmp_path / "a.gif")
    ) as clip:
        assert (clip.width, clip.n_frames) == (2 * WIDTH, 6)


def test_what_cannot_be_drawn_is_refused(tiny_run, tmp_path):
    with pytest.raises(InputError, match="no `sketch` method"):
        replay(tiny_run, out=tmp_path / "a.gif")
    with pytest.raises(InputError, match="has seeds 0 to 1, not 5"):
        replay(tiny_run, env="games:DrawnBridge", seed=5, out=tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "attack_first"), [("smax/3m", 5), ("smac-sim/3m", 6)])
def test_a_battles_sketch_shows_whom_each_agent_aims_at(name, attack_first):
    env = make(name)
    state, _ = jax.jit(env.reset)(jax.random.key(0))
    sketch = jax.jit(env.sketch)(state, jnp.array([attack_first, attack_first + 2, 2]))
    enemies = state.slots if name == "smac-sim/3m" else [3, 4, 5]
    assert sketch.targets[:3].tolist() == [enemies[0], enemies[2], -1]
    assert sketch.health.tolist() == [1] * 6
    assert (sketch.positions[:3, 0] < sketch.positions[3:, 0]).all()
