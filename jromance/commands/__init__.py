"""One function for each command."""

from jromance.utils.devices import use_every_core_if_not_begun

use_every_core_if_not_begun()
