"""Fitting another project's checkpoint to a game: its inputs, its network and its mixer."""

from typing import NamedTuple

import jax
import numpy as np

from jromance.learners.base import Learner
from jromance.loading.parts import make_learner
from jromance.networks.imported import MOST_FRAMES, Inputs, input_size, layer_name, places
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate
from jromance.storage.foreign.checkpoint import Checkpoint, Layer
from jromance.storage.foreign.pymarl import CRITIC_FILE, MIXER_FILE, has_critic, left_out
from jromance.storage.foreign.pymarl_layout import from_pymarl, mixer_layout, mixer_settings
from jromance.utils.errors import InputError
from jromance.utils.types import Params, Values
from jromance_envs import EnvSpec

USUAL_INPUTS: Inputs = "observation action agent"
LEFT_OUT = {
    "observation agent": "their last action",
    "observation action": "their number",
    "observation": "their last action or their number",
}


class Fitted(NamedTuple):
    values: Values
    """The settings that its files give away. They name a learner only if its mixer was loaded."""
    team: Learner
    params: Params
    notes: list[str]


def fit(checkpoint: Checkpoint, spec: EnvSpec) -> Fitted:
    """The team that plays as the checkpoint did."""
    inputs, frames = _inputs(checkpoint, spec)
    notes, config, temperature = list(checkpoint.notes), checkpoint.config, checkpoint.temperature
    if not config and USUAL_INPUTS in checkpoint.inputs and inputs != USUAL_INPUTS:
        notes.append(f"by the size of {checkpoint.file}, agents are not told {LEFT_OUT[inputs]}")
    is_unsaid = not (config and config.says_how_agents_act)
    if is_unsaid and inputs != USUAL_INPUTS and has_critic(checkpoint.file):
        notes.append(
            f"its inputs and {CRITIC_FILE} look like EPyMARL's, whose policies draw actions"
        )
        temperature = 1.0
    values: Values = {"team.last_action": config.last_action if config else "executed"}
    network, agent = _network(checkpoint, spec, inputs, frames)
    values |= network | {"team.temperature": temperature}
    team = _team(checkpoint, spec, values)
    fitted = Fitted(values, team, {"agent": agent, "mixer": {}}, notes)
    shapes = jax.eval_shape(team.init_params, jax.random.key(0))["agent"]
    if jax.tree.map(np.shape, agent) != jax.tree.map(np.shape, shapes):
        raise InputError(
            f"{checkpoint.file} is damaged: the sizes of its layers do not fit together"
        )
    try:
        return fitted if checkpoint.mixer is None else _with_mixer(fitted, checkpoint, spec)
    except InputError as error:
        return fitted._replace(notes=[*notes, left_out(error)])


def _team(checkpoint: Checkpoint, spec: EnvSpec, values: Values) -> Learner:
    try:
        return make_learner(spec, validate(TrainSettings, {"learner": "vdn"} | values))
    except InputError as error:
        raise InputError(f"{checkpoint.file} cannot be played: {error}") from None


def _inputs(checkpoint: Checkpoint, spec: EnvSpec) -> tuple[Inputs, int]:
    """What the agents are fed, and of how many steps at once."""
    first, *_, last = checkpoint.agents[0]
    width, actions = (
        len(first.weights.get("kernel", first.weights["bias"])),
        len(last.weights["bias"]),
    )
    sizes = {one: size for one in checkpoint.inputs if (size := input_size(spec, one))}
    fitting = [
        (inputs, frames)
        for inputs, size in sizes.items()
        for frames in range(1, 1 + (MOST_FRAMES if inputs == "on-policy" else 1))
        if frames * size == width
    ]
    if not fitting or actions != spec.num_actions:
        raise InputError(
            f"{checkpoint.file} was made for another map: it has {width} inputs and {actions} "
            f"actions, and this game has {' or '.join(map(str, sizes.values()))} inputs and "
            f"{spec.num_actions} actions"
        )
    if len(fitting) > 1:
        raise InputError(
            f"{checkpoint.file} could be fed the last action or the agent's number, which are "
            'equally long here; put a config.json beside it, such as {"obs_last_action": false}'
        )
    return fitting[0]


def _network(
    checkpoint: Checkpoint, spec: EnvSpec, inputs: Inputs, frames: int
) -> tuple[Values, Params]:
    """Its settings and params. Ours stands in where it can: it is faster, and can be exported."""
    agents, layers = checkpoint.agents, checkpoint.agents[0]
    if len(agents) not in (1, spec.num_agents):
        raise InputError(
            f"{checkpoint.file} has {len(agents)} agents, and this game has {spec.num_agents}"
        )
    texts, size = [layer.text for layer in layers], len(layers[0].weights["bias"])
    is_usual = texts[:-1] == [f"dense {size}", "relu", f"gru {size}"] and inputs != "on-policy"
    if is_usual and len(agents) == 1:
        return {"team.hidden_size": size}, _as_gru(layers, spec, inputs)
    each = [
        {layer_name(number): one.weights for number, one in enumerate(own) if one.weights}
        for own in agents
    ]
    if any(jax.tree.map(np.shape, own) != jax.tree.map(np.shape, each[0]) for own in each):
        raise InputError(f"{checkpoint.file} cannot be played: its agents' networks differ in form")
    options = {"layers": ", ".join(texts), "inputs": inputs, "frames": frames}
    options["is_shared"] = len(agents) == 1
    values = {"network": "imported"} | {f"network_options.{one}": options[one] for one in options}
    return values, jax.tree.map(lambda *leaves: np.stack(leaves), *each) if each[1:] else each[0]


def _as_gru(layers: list[Layer], spec: EnvSpec, inputs: Inputs) -> Params:
    """The inputs that it was not fed get weights of zero."""
    encoder, _, gru, head = (layer.weights for layer in layers)
    kernel = np.zeros((len(places(spec, USUAL_INPUTS)), encoder["kernel"].shape[1]), np.float32)
    kernel[places(spec, inputs)] = encoder["kernel"]
    return {
        "encoder": encoder | {"kernel": kernel},
        "gru_input": {"kernel": gru["kernel"], "bias": gru["bias"]},
        "gru_kernel": gru["recurrent_kernel"],
        "gru_bias": gru["recurrent_bias"],
        "head": head,
    }


def _with_mixer(fitted: Fitted, checkpoint: Checkpoint, spec: EnvSpec) -> Fitted:
    mixer, file = dict(checkpoint.mixer or {}), checkpoint.file.with_name(MIXER_FILE)
    values = fitted.values | mixer_settings(mixer)
    team = _team(checkpoint, spec, values)
    # Without the last actions, as in EPyMARL, SMAC's state just ends sooner.
    last_actions = spec.num_agents * spec.num_actions
    for name, weights in mixer.items():
        reads_state = name.endswith((".0.weight", "hyper_b_1.weight")) and weights.ndim == 2
        if reads_state and weights.shape[1] == spec.state_size - last_actions:
            mixer[name] = np.pad(weights, ((0, 0), (0, last_actions)))
    shapes = jax.eval_shape(team.init_params, jax.random.key(0))["mixer"]
    layout = mixer_layout(team.setup.settings, is_pymarl2="hyper_w1.0.weight" in mixer)
    params = fitted.params | {"mixer": from_pymarl(mixer, layout, shapes, str(file))}
    return fitted._replace(values=values, team=team, params=params)
