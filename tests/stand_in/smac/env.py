import os
import subprocess
import time
from multiprocessing.connection import Client
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FOLDER = Path(os.environ["STAND_IN"])


def strikes(fault):
    """A file `FAULT.N` injects that fault once, and a file `FAULT` injects it always."""
    for path in FOLDER.glob(f"{fault}.*"):
        try:
            path.unlink()
        except FileNotFoundError:  # Another game took it.
            continue
        return True
    return (FOLDER / fault).exists()


class StarCraft2Env:
    def __init__(self, map_name="8m", continuing_episode=False):
        self.map_name, self.continuing_episode = map_name, continuing_episode
        self.force_restarts = self._episodes = self._launches = self._steps = 0

    def reset(self):
        if not self._episodes:
            self._launch()
        elif strikes("restart"):
            self.force_restarts += 1
        with (FOLDER / "resets").open("a") as tally:
            tally.write(".")
        self._steps = 0
        self._ask(None)
        return self.get_obs(), self.get_state()

    def step(self, actions):
        self._steps += 1
        is_available = all(
            row[sent] for row, sent in zip(self._frame["mask"], actions, strict=True)
        )
        assert is_available and not strikes("illegal"), "Agent 0 cannot perform action 7"
        if self._steps == 3:
            if strikes("disconnect"):
                self.force_restarts += 1
                return 0, True, {}
            if strikes("crash"):
                os._exit(1)
            if strikes("hang"):
                (FOLDER / "hanging").touch()
                time.sleep(600)
        self._ask(actions)
        timed_out = self._steps == 3 and strikes("time-out")
        is_over = self._frame["done"] or timed_out
        self._episodes += is_over
        info = {"battle_won": self._frame["won"]}
        if timed_out and self.continuing_episode:
            info["episode_limit"] = True
        return self._frame["reward"] / self._launches, is_over, info

    def get_env_info(self):
        sizes = {"my_map": (3, 9, 30, 48, 77)}[self.map_name]
        names = ("n_agents", "n_actions", "obs_shape", "state_shape", "episode_limit")
        return dict(zip(names, sizes, strict=True))

    def get_obs(self):
        return list(np.float32(self._frame["observations"]))

    def get_state(self):
        return np.float32(self._frame["state"])

    def get_avail_actions(self):
        return np.int32(self._frame["mask"]).tolist()

    def close(self):
        """Leaves its games running, as a hung SMAC would."""
        (FOLDER / "closed").touch()

    def _launch(self):
        if strikes("no-game"):
            raise FileNotFoundError(2, "No such file or directory", "StarCraftII/Versions")
        if strikes("no-map"):
            raise ValueError(f"Map 'SMAC_Maps/{self.map_name}.SC2Map' not found.")
        self._launches += 1
        version = SimpleNamespace(game_version=os.environ.get("STAND_IN_VERSION", "4.10.0.75689"))
        self._controller = SimpleNamespace(ping=lambda: version)
        game = subprocess.Popen(["sleep", "600"])
        (FOLDER / f"game-{game.pid}").write_text(f"{os.getpid()}")
        self._server = Client(os.environ["STAND_IN_SERVER"])

    def _ask(self, actions):
        self._server.send(actions)
        self._frame = self._server.recv()
