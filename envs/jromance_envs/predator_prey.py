"""The predator-prey grid of Deep Coordination Graphs (Böhmer et al., 2020)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs import draws
from jromance_envs.contract import EnvError, EnvSpec, Sketch, TimeStep

RIGHT, DOWN, LEFT, UP, STAY, CATCH = range(6)
OFFSETS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0], [0, 0], [0, 0]], np.int32)
MOVES = OFFSETS[:STAY]
CHANNELS = 3  # Predators, prey, and the original's unused second kind of prey.
LIMITS = {
    "rows": (2, 100),
    "columns": (2, 100),
    "predators": (2, 100),
    "prey": (1, 100),
    "sight": (0, 20),
    "max_steps": (1, 10_000),
    "capture_reward": (0.001, 1e6),
    "punishment": (-1e6, 0),
}


class Grid(NamedTuple):
    """Every animal, predators first."""

    positions: Array  # int [animals, 2], as (row, column)
    active: Array  # bool [animals]
    time: Array


@dataclass(frozen=True)
class PredatorPrey:
    """Two predators must catch at once; one that tries alone is punished."""

    rows: int = 10
    columns: int = 10
    predators: int = 8
    prey: int = 8
    sight: int = 2
    max_steps: int = 200
    capture_reward: float = 10.0
    punishment: float = -2.0
    strict_capture: bool = False
    """ROMAO's rule: a prey with a free neighbouring cell cannot be captured."""

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise EnvError(f"{name} must be between {low:g} and {high:g}, not {value}")
        if self.predators + self.prey > self.rows * self.columns:
            raise EnvError(
                f"{self.predators} predators and {self.prey} prey do not fit on "
                f"{self.rows} x {self.columns} cells"
            )

    @property
    def spec(self) -> EnvSpec:
        """The game's sizes, step limit and scale of returns."""
        return EnvSpec(
            num_agents=self.predators,
            num_actions=len(OFFSETS),
            observation_size=(2 * self.sight + 1) ** 2 * CHANNELS,
            state_size=self.rows * self.columns * CHANNELS,
            max_steps=self.max_steps,
            return_scale=self.capture_reward * min(self.prey, self.predators // 2),
            can_win=False,
        )

    def reset(self, key: Array) -> tuple[Grid, TimeStep]:
        """The state and the first moment of a new episode."""
        animals = self.predators + self.prey
        cells = jax.random.choice(key, self.rows * self.columns, (animals,), replace=False)
        positions = jnp.stack(jnp.divmod(cells, self.columns), axis=-1)
        grid = Grid(positions, jnp.ones(animals, bool), jnp.int32(0))
        return grid, self.observe(grid, jnp.float32(0))

    def step(self, state: Grid, actions: Array, key: Array) -> tuple[Grid, TimeStep]:
        """The next state and moment, after `actions`: int[agents]."""
        # One draw orders both sides and ranks each prey's four moves.
        noise = draws.uniform(key, (self.predators + self.prey, 1 + len(MOVES)))
        predator_noise, prey_noise = jnp.split(noise, [self.predators])
        grid = self._move_predators(state, actions, jnp.argsort(predator_noise[:, 0]))
        grid, reward = self._handle_prey(
            grid, actions == CATCH, jnp.argsort(prey_noise[:, 0]), prey_noise[:, 1:]
        )
        grid = grid._replace(time=grid.time + 1)
        return grid, self.observe(grid, reward)

    def observe(self, grid: Grid, reward: Array) -> TimeStep:
        """What the predators see of `grid`."""
        here, alive = grid.positions[: self.predators], grid.active[: self.predators]
        offsets = grid.positions[None] - here[:, None]
        in_sight = (jnp.abs(offsets) <= self.sight).all(-1) & grid.active[None] & alive[:, None]
        beside_prey = (_adjacent(offsets) & grid.active[None])[:, self.predators :].any(-1)
        can_move = self._inside(here[:, None] + MOVES[None]) & alive[:, None]
        width = 2 * self.sight + 1
        terminated = ~alive.any() | ~grid.active[self.predators :].any()
        scaled = here / jnp.array([[self.rows - 1, self.columns - 1]])
        return TimeStep(
            observations=self._paint(offsets + self.sight, in_sight, width, width),
            state=self._paint(grid.positions, grid.active, self.rows, self.columns),
            action_mask=jnp.column_stack([can_move, jnp.ones_like(alive), beside_prey & alive]),
            alive=alive,
            visible=in_sight[:, : self.predators] & ~jnp.eye(self.predators, dtype=bool),
            reward=reward,
            terminated=terminated,
            truncated=~terminated & (grid.time >= self.max_steps),
            won=jnp.bool_(False),
            agent_details=jnp.column_stack([scaled * alive[:, None], alive]),
        )

    def disable(self, state: Grid, agent: Array) -> tuple[Grid, TimeStep]:
        """The same start with that agent out of the game."""
        grid = state._replace(active=state.active.at[agent].set(False))
        return grid, self.observe(grid, jnp.float32(0))

    @property
    def action_names(self) -> list[str]:
        """As a clip shows the grid, with its first row in the north."""
        return ["east", "south", "west", "north", "stay", "catch"]

    def sketch(self, state: Grid, actions: Array) -> Sketch:
        """What a clip draws of this state and these actions."""
        is_prey = np.arange(len(state.active)) >= self.predators
        beside = _adjacent(state.positions[None] - state.positions[:, None])
        catches = jnp.pad(actions == CATCH, (0, self.prey))[:, None] & beside
        catches &= (state.active & is_prey)[None]
        rows, columns = state.positions.T
        return Sketch(
            corners=np.array([[0, 0], [self.columns, self.rows]]),
            positions=jnp.column_stack([columns + 0.5, self.rows - 0.5 - rows]),
            radii=np.where(is_prey, 0.28, 0.38),
            letters=np.full(len(is_prey), ord(" ")),
            health=jnp.float32(state.active),
            targets=jnp.where(catches.any(1), catches.argmax(1), -1),
        )

    def _move_predators(self, grid: Grid, actions: Array, order: Array) -> Grid:
        targets = grid.positions[: self.predators] + jnp.asarray(OFFSETS)[actions]

        def move(grid: Grid, predator: Array) -> tuple[Grid, None]:
            target = targets[predator]
            return _place(grid, predator, target, self._free(grid, target[None])[0]), None

        return jax.lax.scan(move, grid, order)[0]

    def _handle_prey(
        self, grid: Grid, catching: Array, order: Array, move_ranks: Array
    ) -> tuple[Grid, Array]:
        catching = jnp.pad(catching, (0, self.prey))

        def handle(grid: Grid, prey: Array) -> tuple[Grid, Array]:
            animal = self.predators + prey
            here, present = grid.positions[animal][None], grid.active[animal]
            catchers = _adjacent(grid.positions - here) & grid.active & catching & present
            free = self._free(grid, here + MOVES)
            captured = catchers.sum() >= 2
            if self.strict_capture:
                captured &= ~free.any()
            reward = jnp.where(captured, self.capture_reward, self.punishment * catchers.any())
            leaving = captured & (catchers | (jnp.arange(len(catchers)) == animal))
            escape = (here + MOVES)[jnp.argmax(jnp.where(free, move_ranks[prey], -1))]
            grid = _place(grid._replace(active=grid.active & ~leaving), animal, escape, free.any())
            return grid, reward

        grid, rewards = jax.lax.scan(handle, grid, order)
        return grid, rewards.sum(dtype=jnp.float32)

    def _inside(self, cells: Array) -> Array:
        row, column = cells[..., 0], cells[..., 1]
        return (row >= 0) & (row < self.rows) & (column >= 0) & (column < self.columns)

    def _free(self, grid: Grid, cells: Array) -> Array:
        taken = (cells[:, None] == grid.positions[None]).all(-1) & grid.active[None]
        return self._inside(cells) & ~taken.any(-1)

    def _paint(self, positions: Array, shown: Array, rows: int, columns: int) -> Array:
        """Flatten animals [..., animals, 2] to index (row * columns + column) * 3 + channel."""
        cells = jnp.where(shown, positions[..., 0] * columns + positions[..., 1], -1)
        predators, prey = jnp.split(jax.nn.one_hot(cells, rows * columns), [self.predators], -2)
        channels = [predators.sum(-2), prey.sum(-2), jnp.zeros_like(prey[..., 0, :])]
        return jnp.stack(channels, axis=-1).reshape(*cells.shape[:-1], -1)


def _adjacent(offsets: Array) -> Array:
    return jnp.abs(offsets).sum(-1) == 1


def _place(grid: Grid, animal: Array, cell: Array, allowed: Array) -> Grid:
    moving = (jnp.arange(len(grid.active)) == animal) & grid.active & allowed
    return grid._replace(positions=jnp.where(moving[:, None], cell[None], grid.positions))
