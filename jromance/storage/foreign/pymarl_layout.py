"""Which of PyMARL's tensors is which of our parameters. One table serves both directions."""

import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jromance.settings.schema import TrainSettings
from jromance.storage.foreign.torch_reader import Tensors
from jromance.utils.errors import InputError
from jromance.utils.types import Params, PyTree, Values

Layout = dict[str, list[str]]
"""From our name to theirs. Several of theirs are stacked, as QPLEX's heads are."""


def _linear(**layers: str | list[str]) -> Layout:
    return {
        f"{ours}.{our_part}": [f"{name}.{their_part}" for name in np.atleast_1d(theirs)]
        for ours, theirs in layers.items()
        for our_part, their_part in (("kernel", "weight"), ("bias", "bias"))
    }


def _hypernets(**networks: str) -> Layout:
    def layers() -> Iterator[tuple[str, str]]:
        for ours, theirs in networks.items():
            yield from ((f"{ours}_hidden", f"{theirs}.0"), (ours, f"{theirs}.2"))

    return _linear(**dict(layers()))


AGENT = _linear(encoder="fc1", head="fc2") | {
    "gru_input.kernel": ["rnn.weight_ih"],
    "gru_kernel": ["rnn.weight_hh"],
    "gru_input.bias": ["rnn.bias_ih"],
    "gru_bias": ["rnn.bias_hh"],
}
ATTACKER = _linear(hidden_0="fc1", hidden_1="fc2", head="fc3")


def mixer_layout(settings: TrainSettings, is_pymarl2: bool = False) -> Layout:
    """Which of PyMARL's tensors is which parameter of that team's mixer."""
    if settings.learner == "qmix" and is_pymarl2:
        hypernets = _hypernets(first="hyper_w1", second="hyper_w2", value="hyper_b2")
        return hypernets | _linear(first_bias="hyper_b1.0")
    if settings.learner == "qmix":
        hypernets = _hypernets(first="hyper_w_1", second="hyper_w_final", value="V")
        return hypernets | _linear(first_bias="hyper_b_1")
    if settings.learner != "qplex":
        return {}
    layout = _hypernets(weights="hyper_w_final", offsets="V")
    for ours, kind in (("keys", "key"), ("agent_gates", "agents"), ("action_gates", "action")):
        heads = [f"si_weight.{kind}_extractors.{one}" for one in range(settings.team.qplex_heads)]
        if settings.team.qplex_hidden_size:
            layout |= _linear(**{f"{ours}_hidden": [f"{head}.0" for head in heads]})
            for our_part, their_part in (("kernel", "weight"), ("bias", "bias")):
                layout[f"{ours}_{our_part}"] = [f"{head}.2.{their_part}" for head in heads]
        else:
            layout |= _linear(**{ours: heads})
    return layout


def mixer_settings(mixer: Tensors) -> Values:
    """The settings that a mixer's tensors give away."""
    head = re.compile(r"si_weight\.key_extractors\.\d+(\.0)?\.weight")
    heads = sum(bool(head.fullmatch(name)) for name in mixer)
    settings = {
        "learner": "vdn" if not mixer else "qplex" if heads else "qmix",
        "team.mixer_size": rows_of(mixer, "hyper_b_1.weight", "hyper_b1.0.weight"),
        "team.hypernet_size": rows_of(mixer, "hyper_w_final.0.weight", "hyper_w2.0.weight"),
        "team.qplex_heads": heads,
        "team.qplex_hidden_size": rows_of(mixer, "si_weight.key_extractors.0.0.weight"),
    }
    return {name: value for name, value in settings.items() if value}


def rows_of(tensors: Tensors, *names: str) -> int | None:
    """Those of the first of these tensors that is there."""
    return next((len(np.atleast_1d(tensors[name])) for name in names if name in tensors), None)


def to_pymarl(params: Params, layout: Layout) -> Tensors:
    """PyMARL's mixers do not see the budget, so its weights are left out."""
    ours = flatten_dict(params, sep=".")
    return {
        name: part
        for our_name, names in layout.items()
        for name, part in zip(
            names, np.split(np.asarray(ours[our_name]).T, len(names)), strict=True
        )
    }


def from_pymarl(tensors: Tensors, layout: Layout, shapes: PyTree, source: str) -> Any:
    """Params like `shapes`. Those that PyMARL lacks, the budget's weights, are zero."""
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    wanted = to_pymarl(zeros, layout)
    if missing := wanted.keys() - tensors.keys():
        raise InputError(f"{source} is another kind of network: it has no {min(missing)}")
    if extra := tensors.keys() - wanted.keys():
        raise InputError(f"{source} is another kind of network: it also has {min(extra)}")
    for name, values in wanted.items():
        if tensors[name].shape != values.shape:
            raise InputError(
                f"{source} was made for another map or network: {name} has shape "
                f"{tensors[name].shape}, and this environment needs {values.shape}"
            )
    found = {
        ours: np.concatenate([tensors[name] for name in names]).T for ours, names in layout.items()
    }
    return unflatten_dict(flatten_dict(zeros, sep=".") | found, sep=".")
