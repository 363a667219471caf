"""Plays smac-sim/3m for every stand-in, so that it is compiled once: `server.py SOCKET`.

Every episode has the same luck, so a fixed policy always gets the same return.
"""

import contextlib
import sys
import threading
from multiprocessing.connection import Listener

import jax
import numpy as np

from jromance.utils.jit import jit
from jromance_envs import make

env, key = make("smac-sim/3m"), jax.random.key(0)
first = jit(env.reset)(key)
step = jit(env.step).lower(first[0], np.zeros(3, np.int32), key).compile()


def serve(connection):
    state = None
    with contextlib.suppress(EOFError, OSError):
        while True:
            actions = connection.recv()
            state, timestep = first if actions is None else step(state, np.int32(actions), key)
            frame = timestep._asdict() | {"mask": timestep.action_mask, "done": timestep.done}
            connection.send(jax.tree.map(lambda values: values.tolist(), frame))


with Listener(sys.argv[1], backlog=64) as listener:
    print("ready", flush=True)
    while True:
        threading.Thread(target=serve, args=(listener.accept(),), daemon=True).start()
