"""The attacks that need no training, by name."""

from jromance.attacks.base import NO_ATTACK, Attack
from jromance.attacks.black_box import BlackBox
from jromance.attacks.handicaps import Disabled, Weakened
from jromance.attacks.noise import MODES
from jromance.attacks.pgd import Pgd
from jromance.attacks.random import RandomAttack
from jromance.attacks.traitor import Traitor

FIXED_ATTACKS: dict[str, Attack] = {
    "none": NO_ATTACK,
    "random": RandomAttack(),
    "traitor": Traitor(),
    **MODES,
    "pgd": Pgd(),
    "black-box": BlackBox(),
    "disabled": Disabled(),
    "weakened": Weakened(),
}
