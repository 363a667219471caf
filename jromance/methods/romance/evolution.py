"""ROMANCE's evolution of attackers (Algorithm 1): a population drawn from an archive."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.learned import features
from jromance.methods.base import AttackerSet, MethodSetup
from jromance.methods.romance.archive import Archive
from jromance.methods.romance.diversity import distances
from jromance.methods.romance.population import Population, PopulationState, population
from jromance.rollout import Rollout, RolloutParams, RolloutState
from jromance.settings.attackers import ArchiveSettings
from jromance.utils.sharing import in_shares
from jromance.utils.types import Metrics, Params

NEWCOMER_SPAN = 100 / 800  # The share of a run over which the authors' newcomers thin out.

LEAST_POINTS = 16  # With room for so many, all the papers' budgets share one program.


class Trial(NamedTuple):
    """What one episode shows of an attacker."""

    discounted_return: Array
    discount: Array
    points: Array
    attacks: Array
    steps: Array


@dataclass(frozen=True)
class Romance(Population):
    archive_settings: ArchiveSettings
    rollout: Rollout
    """Where attackers are measured: against the team as tests play it."""
    budget: int
    largest_budget: int
    """Of the runs that share the program. It sizes the store of attack points."""

    def init(self, key: Array) -> PopulationState:
        state = super().init(key)
        return state._replace(archive=Archive.empty(state.trainees, self.archive_settings.size))

    def select(self, state: PopulationState, key: Array, progress: Array) -> PopulationState:
        settings, archive = self.archive_settings, _archive(state)
        draw_key, chance_key, newcomer_key = jax.random.split(key, 3)
        drawn = archive.select(draw_key, self.size, settings.selection_temperature)
        chance = _between(
            settings.newcomers_start, settings.newcomers_end, progress / NEWCOMER_SPAN
        )
        is_newcomer = jax.random.bernoulli(chance_key, chance, (self.size,))
        is_newcomer = (is_newcomer & self.is_learning(progress)) | ~archive.occupied.any()
        return state._replace(trainees=self.renewed(drawn, is_newcomer, newcomer_key))

    def conclude(
        self, state: PopulationState, team: Params, key: Array, progress: Array
    ) -> tuple[PopulationState, Metrics]:
        settings, archive = self.archive_settings, _archive(state)
        measure_key, toss_key = jax.random.split(key)
        # The team has changed, so the members are measured again along with the candidates.
        quality, gaps, steps = self.measure(
            archive.joined(state.trainees).params, team, measure_key
        )
        threshold = _between(settings.threshold_start, settings.threshold_end, progress)
        archive = jax.lax.cond(
            self.is_learning(progress),
            lambda: archive.update(state.trainees, quality, gaps, threshold, toss_key),
            lambda: archive._replace(quality=quality[: settings.size]),
        )
        metrics = {
            "extra_steps": steps,
            "archive_size": archive.occupied.sum(),
            "archive_quality": archive.quality.mean(where=archive.occupied),
        }
        return state._replace(archive=archive), metrics

    def saved_attackers(self, state: PopulationState) -> AttackerSet:
        return AttackerSet(_archive(state).members.params, _archive(state).occupied)

    def tested_attackers(self, state: PopulationState) -> AttackerSet:
        """The best by quality: barely trained members would flatter the team."""
        archive = _archive(state)
        is_better = archive.occupied[None] & (archive.quality[None] > archive.quality[:, None])
        is_leader = archive.occupied & (is_better.sum(1) < self.settings.keep)
        return AttackerSet(archive.members.params, is_leader)

    def measure(self, attackers: Params, team: Params, key: Array) -> tuple[Array, Array, Array]:
        """Each attacker's quality (Eq. 7), each pair's distance (Eq. 8), and the steps it took."""
        room = max(LEAST_POINTS, 1 << (self.largest_budget - 1).bit_length())
        most_points = min(room, self.rollout.env.spec.max_steps)
        slots = jnp.arange(most_points)

        def tally(trial: Trial, old: RolloutState, new: RolloutState) -> Trial:
            before, after = old.frame, new.frame
            slot = (slots == trial.attacks) & (after.forced > 0)
            return Trial(
                trial.discounted_return + trial.discount * self.reward(after),
                trial.discount * self.returns.discount,
                jnp.where(slot[:, None], features(before.scene)[None], trial.points),
                trial.attacks + after.forced,
                trial.steps + 1,
            )

        def try_out(attacker: Params, key: Array) -> Trial:
            points = jnp.zeros((most_points, self.feature_size))
            trial = Trial(jnp.float32(0), jnp.float32(1), points, jnp.int32(0), jnp.int32(0))
            sides = RolloutParams(team, attacker, jnp.int32(self.budget))
            return self.rollout.play_episode(sides, key, tally, trial)

        # All attackers meet the same episodes, so that luck does not rank them.
        keys = jax.random.split(key, self.archive_settings.episodes)
        each = functools.partial(jax.vmap(jax.vmap(try_out, (None, 0)), (0, None)), attackers)
        trials = in_shares(each, (0,), 1)(keys)
        count = len(trials.attacks)
        points = trials.points.reshape(count, -1, self.feature_size)
        is_point = (slots[None, None] < trials.attacks[..., None]).reshape(count, -1)
        values = jax.vmap(self.attack.values, (0, None))(attackers, points)
        gaps = distances(self.attack.log_policy(values), is_point)
        return trials.discounted_return.mean(1), gaps, trials.steps.sum()


def romance(setup: MethodSetup) -> Romance:
    """ROMANCE (Yuan et al., 2023), with the run's settings."""
    base, budget = population(setup), setup.settings.budget
    return Romance(
        **vars(base),
        archive_settings=setup.settings.archive,
        rollout=setup.rollout(base.attack),
        budget=budget,
        largest_budget=budget if setup.largest_budget is None else setup.largest_budget,
    )


def _archive(state: PopulationState) -> Archive:
    assert state.archive is not None
    return state.archive


def _between(start: float, end: float, share: Array) -> Array:
    return start + (end - start) * jnp.minimum(share, 1)
