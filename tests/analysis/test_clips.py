import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from games import Bridge, Ordered
from jromance.analysis import clips
from jromance.analysis.frames import FOOTER, FORCED, HEADER, HEADINGS, MISLED, WIDTH, ZOOM, changes
from jromance.api import InputError, replay
from jromance_envs import Sketch, make

AMBUSHED = {"env": "games:DrawnBridge", "attack": "examples.ambush:Ambush", "budget": 2}


class DrawnBridge(Bridge):
    action_names = ("east", "stumble", "masked")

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


def test_a_strip_shows_the_attack_with_chosen_and_forced_actions(tmp_path, monkeypatch):
    shown, strip = [], clips.strip
    monkeypatch.setattr(clips, "strip", lambda *args: shown.append(args) or strip(*args))
    with Image.open(replay(Ordered, frames=3, out=tmp_path / "a.png", **AMBUSHED)) as picture:
        assert picture.width == 3 * WIDTH * ZOOM
    (episode,), (times,) = shown[0]
    assert times == [2, 3, 5]
    assert changes(episode, 1) == ""
    assert changes(episode, 2).endswith("chose east, forced stumble")
    with Image.open(replay(Ordered, steps=[1, 99], out=tmp_path / "a.png", **AMBUSHED)) as picture:
        assert picture.width == 2 * WIDTH * ZOOM
        picture.save(tmp_path / "mine.png")
    with pytest.raises(InputError, match="not a clip that replay wrote"):
        replay(Ordered, out=tmp_path / "mine.png", **AMBUSHED)


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffmpeg is not installed")
def test_an_mp4_plays_and_can_be_replaced(tmp_path):
    clip = replay(Ordered, out=tmp_path / "-a%d.MP4", **AMBUSHED)
    words = "ffprobe -v error -count_frames -show_entries stream=codec_name,nb_read_frames -of csv"
    found = subprocess.run([*words.split(), "-"], input=clip.read_bytes(), capture_output=True)
    frames = 3 + 2 * clips.ATTACK_TICKS + clips.END_TICKS
    assert found.stdout.decode().strip() == f"stream,h264,{frames}"
    assert clips.is_own_clip(clip.read_bytes())
    assert not clips.is_own_clip(clip.read_bytes() + b" ")


def test_an_mp4_without_ffmpeg_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs the program ffmpeg"):
        replay("absent", out=tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["smax/3m", "smac-sim/3m", "predator-prey"])
def test_an_action_that_is_named_by_the_compass_goes_that_way(name):
    env, key = make(name), jax.random.key(0)
    state, step = jax.jit(env.reset)(key)[0], jax.jit(env.step)
    assert len(env.action_names) == env.spec.num_actions
    sketch, agents = jax.jit(env.sketch), env.spec.num_agents
    for heading, (right, down) in HEADINGS.items():
        actions = jnp.full(agents, env.action_names.index(heading))
        moved = (
            sketch(step(state, actions, key)[0], actions).positions
            - sketch(state, actions).positions
        )
        way = np.mean(moved[:agents], 0)
        assert np.dot(way, [right, -down]) > 0.8 * np.linalg.norm(way)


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
