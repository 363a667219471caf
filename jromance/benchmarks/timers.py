"""What the benchmark's processes time."""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax import Array

from jromance.attacks.base import NO_ATTACK
from jromance.benchmarks.processes import Figures, answer, measure_apart, seconds_since_start, serve
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.learners.ppo import Ppo
from jromance.loading.environments import make_env
from jromance.networks.policy import Sampling, best_actions
from jromance.training.compiled_stage import CompiledStage
from jromance.training.cost import flops_per_step, peak_flops
from jromance.training.launch import Options, launch
from jromance.training.memory import Footprint
from jromance.training.plan import Plan
from jromance.training.progress import Progress
from jromance.training.team_plan import plan_training
from jromance.utils import machine
from jromance.utils.devices import use_every_core_if_not_begun
from jromance.utils.jit import jit
from jromance.utils.types import Values
from jromance_envs import draws

ROUNDS, SECONDS = 3, 10  # The least that is timed, after a round that warms up.
GAMES, STEPS, EPISODE_STEPS = 32, 1024, 32  # As many games as a seed plays in training.
TARGET, TEST_EPISODES, TEST_EVERY = 0.9, 256, 4


def stepping(settings: Values) -> Figures:
    """An environment alone, under random play."""
    env, games = make_env(settings, settings).env, GAMES * settings["seeds"]

    def step(carry: Any, key: Array) -> tuple[Any, Any]:
        state, timestep = carry
        mask = timestep.action_mask
        return env.step(state, best_actions(draws.uniform(key, mask.shape), mask), key), None

    def episode(key: Array) -> Any:
        # The loop carries every field and gives it back, so the compiler can skip none.
        return jax.lax.scan(step, env.reset(key), jax.random.split(key, EPISODE_STEPS))[0]

    keys = jax.random.split(jax.random.key(0), (STEPS // EPISODE_STEPS, games))
    started = time.perf_counter()
    play = jit(lambda keys: jax.lax.map(jax.vmap(episode), keys)).lower(keys).compile()
    compile_seconds, speeds = time.perf_counter() - started, []
    for _ in range(1 + ROUNDS):
        started = time.perf_counter()
        jax.block_until_ready(play(keys))
        speeds.append(STEPS * games / (time.perf_counter() - started))
    return {"steps_per_second": statistics.median(speeds[1:]), "compile_seconds": compile_seconds}


class Training:
    """A plan's last stage, compiled."""

    def __init__(self, plan: Plan) -> None:
        self.program, params = CompiledStage([plan], -1), plan.first_params()
        started = time.perf_counter()
        self.program.compile()
        self.state = self.program.init(params)
        self.compile_seconds = time.perf_counter() - started

    def speeds(self) -> Iterator[float]:
        """Steps per second over all seeds, for each generation in turn."""
        stage = self.program.stage
        for index in range(stage.generations):
            started = time.perf_counter()
            self.state, metrics = self.program.generation(self.state, index)
            # A reset takes a step of the stream, but is not a step of the game.
            steps = (stage.generation_steps - metrics["episodes"]).sum()
            yield float(steps) / (time.perf_counter() - started)

    def speed(self, seconds: float = SECONDS) -> float:
        """The median over `seconds` of generations, after one that warms up."""
        speeds = self.speeds()
        next(speeds)
        started, timed = time.perf_counter(), []
        for speed in speeds:
            timed.append(speed)
            if len(timed) >= ROUNDS and time.perf_counter() - started >= seconds:
                break
        return statistics.median(timed)


def last_stage(settings: Values) -> Figures:
    """The speed of a plan's last stage, with its seeds together and in turn."""
    plan = plan_training(settings)
    Footprint.of([CompiledStage([plan], -1)], plan.env).require_room(len(plan.seeds))
    together = Training(plan)
    figures = {"steps_per_second": together.speed(), "compile_seconds": together.compile_seconds}
    figures["limit_steps_per_second"] = peak_flops() / flops_per_step(plan.stages[-1])
    if len(plan.seeds) > 1:
        del together
        in_turn = _in_turn(plan)
        figures |= {
            "in_turn_steps_per_second": in_turn,
            "ratio_to_in_turn": figures["steps_per_second"] / in_turn,
        }
    return figures


def _in_turn(plan: Plan) -> float:
    """The same seeds one after another, leaving out compiling."""
    alone = Training(plan.for_seeds(plan.seeds[:1]))
    alone.speed(seconds=0)
    speeds = []
    for seed in plan.seeds:
        alone.program.reseed([seed])
        alone.state = jax.block_until_ready(alone.program.init(plan.params_for([seed])))
        speeds.append(next(alone.speeds()))
    return statistics.harmonic_mean(speeds)


def to_target(settings: Values) -> Figures:
    """From the process's start until every seed has won `TARGET` of a test."""
    plan = plan_training(settings)
    # The peer's MAPPO counts the wins of a team that draws its actions, so ours draws them too.
    is_drawn = isinstance(plan.team, Ppo)
    policy = Sampling(plan.team.policy) if is_drawn else plan.team.policy
    training, evaluator = Training(plan), Evaluator(plan.env, policy, plan.seeds)
    speeds, waiting = [], set(plan.seeds)
    for speed in training.speeds():
        speeds.append(speed)
        if len(speeds) % TEST_EVERY == 0:
            team = training.program.snapshot(training.state).team
            team = (team, None) if is_drawn else team
            wins = evaluator.play(
                team, Opponent(NO_ATTACK), Limits(), TEST_EPISODES, "log"
            ).won.mean(1)
            waiting -= {seed for seed, rate in zip(plan.seeds, wins, strict=True) if rate >= TARGET}
        if not waiting:
            break
    return {
        "steps_per_second": statistics.median(speeds),
        "compile_seconds": training.compile_seconds,
        "seconds": None if waiting else seconds_since_start(),
        "steps": None if waiting else len(speeds) * training.program.stage.generation_steps,
    }


def whole_run(settings: Values) -> Figures:
    """`train`, with its logs, checkpoints and closing tests."""
    spans: list[tuple[float, float]] = []

    def note(event: str, start_time: float, end_time: float, **kwargs: str | int) -> None:
        if "/compile/" in event:
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)
    plan = plan_training(settings)
    footprint = Footprint.of(
        [CompiledStage([plan], index) for index in range(len(plan.stages))], plan.env
    )
    with tempfile.TemporaryDirectory() as out:
        steps = (
            launch({out: plan}, Options(quiet=True))[0].metrics.groupby("seed").steps.max().sum()
        )
    seconds = seconds_since_start()
    return {
        "steps_per_second": float(steps) / seconds,
        "compile_seconds": _covered(spans),
        "seconds": seconds,
        "estimated_memory_gb": footprint.on_host(len(plan.seeds)) / 1e9,
    }


def _covered(spans: list[tuple[float, float]]) -> float:
    """The time in any of the spans, since programs are traced and compiled side by side."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def second_start(settings: Values) -> Figures:
    """Until `train` takes its first step, when an earlier start has filled the cache."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as out:
        start = functools.partial(
            measure_apart, "jromance.benchmarks.timers", "first_step", settings, cache=cache
        )
        first, second = start(f"{out}/first"), start(f"{out}/second")
    return second | {"first_start_seconds": first["seconds"]}


def first_step(settings: Values, out: str) -> Figures:
    """The time until a run in `out` has played its first generation."""
    marks: dict[str, float] = {}

    class Stopwatch(Progress):
        def compiling(self, stage: str, done: int, total: int) -> None:
            marks["compiling"] = seconds_since_start()

        def running(self) -> None:
            marks["running"] = seconds_since_start()

        def advance(self, done: int, score: str) -> None:
            speed = done / (seconds_since_start() - marks["running"])
            compile_seconds = marks["running"] - marks["compiling"]
            answer(
                _with_device(
                    {
                        "steps_per_second": speed,
                        "compile_seconds": compile_seconds,
                        "seconds": marks["running"],
                    }
                )
            )

    launch({out: plan_training(settings)}, Options(), Stopwatch(quiet=True))
    raise AssertionError("the stopwatch ends the process")


def _with_device(figures: Figures) -> Figures:
    peak = machine.peak_device_memory()
    return (
        figures
        | ({"peak_device_memory_gb": peak / 1e9} if peak else {})
        | {"device": machine.device_name()}
    )


def _served(timer: Callable[..., Figures]) -> Callable[..., Figures]:
    return lambda *arguments: _with_device(timer(*arguments))


if __name__ == "__main__":
    use_every_core_if_not_begun()
    timers = stepping, last_stage, to_target, whole_run, second_start, first_step
    serve({timer.__name__: _served(timer) for timer in timers})  # type: ignore[arg-type]
