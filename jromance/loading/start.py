"""The team that `--init` starts from."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np

from jromance.loading.environments import MadeEnv
from jromance.loading.imported import Imported, load_team
from jromance.loading.saved import Saved
from jromance.settings.schema import TrainSettings
from jromance.settings.values import flatten
from jromance.storage import checkpoints
from jromance.storage.folder import LINEAGE, MANIFEST, open_folder
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike, user_path
from jromance.utils.types import Params, Values

NETWORK_SETTINGS = (
    *("learner", "team.hidden_size", "team.mixer_size"),
    *("team.hypernet_size", "team.qplex_heads", "team.qplex_hidden_size"),
    *("team.critic_size", "network"),
)


@dataclass(frozen=True)
class Start:
    saved: Saved | Imported
    steps: int
    digest: str | None
    params: Params = None
    """Its weights, once the game is known."""
    values: Values = field(default_factory=dict)
    """Its settings, likewise."""
    lineage: Values = field(default_factory=dict)
    """How it was hardened or regularized, which keeps its heirs apart in a report."""

    @classmethod
    def load(cls, init: PathLike, out: PathLike | None) -> "Start":
        """The team at `init`. If that has gone, a run that began from it stands in for it."""
        if (
            out is not None
            and not user_path(init).exists()
            and (user_path(out) / MANIFEST).exists()
        ):
            run = open_folder(out)
            own = run.path if run.is_finished else checkpoints.latest(run.checkpoints)
            if own and run.manifest.team_digest:
                return cls(Saved.load(own), run.manifest.first_steps, run.manifest.team_digest)
        saved = load_team(init)
        return cls(saved, saved.steps, saved.team_digest)

    def in_game(self, made: MadeEnv) -> "Start":
        """The same, with its weights, its settings and its lineage."""
        saved, env = self.saved, made.env
        lineage = _lineage(saved, made) if isinstance(saved, Saved) else {}
        return replace(
            self, params=saved.team(env)[1], values=saved.values_in(env), lineage=lineage
        )

    def inherited(self, given: Values) -> Values:
        """The settings that it brings: its networks, its way of playing and its seeds."""
        names = {*NETWORK_SETTINGS, "team.last_action", "first_seed"}
        if self.values.get("team.temperature"):  # A greedy team leaves that to the method.
            names.add("team.temperature")
        if "first_seed" not in given:
            names.add("seeds")
        options = ("network_options.", "learner_options.")
        # Logits would make poor Q-values, and Q-values poor logits.
        is_policy = isinstance(self.saved, Imported) and self.saved.checkpoint.is_policy
        return {"learner": "mappo" if is_policy else "qmix"} | {
            name: value
            for name, value in self.values.items()
            if name in names or name.startswith(options)
        }

    def extra_steps(self, seeds: list[int]) -> dict[int, int]:
        """Those behind each seed's team, as far as they were counted."""
        counted, saved = self.saved.extra_steps, self.saved.seeds
        return {seed: counted.get(saved[0] if len(saved) == 1 else seed, 0) for seed in seeds}

    def require_networks(self, settings: TrainSettings) -> None:
        """Refuse settings whose networks these weights do not fit."""
        saved, wanted = {"network": "gru"} | self.values, flatten(settings.model_dump())
        for name in (
            *NETWORK_SETTINGS,
            *(one for one in wanted if one.startswith("network_options.")),
        ):
            if saved.get(name, wanted[name]) != wanted[name]:
                raise InputError(
                    f"the team in {self.saved.path} has {name} {saved[name]}, not {wanted[name]}"
                )

    def for_seeds(self, seeds: list[int]) -> Params:
        """Each seed starts from the team with its number, or all from the only one."""
        saved = self.saved.seeds
        if len(saved) == 1:
            rows = np.zeros(len(seeds), int)
        elif set(seeds) <= set(saved):
            rows = np.searchsorted(saved, seeds)
        else:
            raise InputError(
                f"{self.saved.path} has seeds {saved[0]} to {saved[-1]}, so seed "
                f"{min(set(seeds) - set(saved))} has no team to start from"
            )
        return jax.tree.map(lambda leaf: leaf[rows], self.params)


def _lineage(saved: Saved, made: MadeEnv) -> Values:
    values, manifest = saved.values, saved.folder.manifest
    names = ("method", "attack") * bool(values["harden.steps"])
    names += ("regularizer", "regularizer_weight") * (values["regularizer"] != "none")
    own = manifest.lineage | {name: values[name] for name in names if name in values}
    if made.game.succeeds(manifest.game):
        own["version"] = manifest.game.version
    return {LINEAGE + name: value for name, value in own.items()}
