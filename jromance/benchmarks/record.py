"""The file that keeps a benchmark's rows. All of them are from one machine."""

import json
from pathlib import Path

from jromance.utils import machine
from jromance.utils.errors import InputError
from jromance.utils.paths import read_json, write_whole
from jromance.utils.types import Row


class Record:
    """Rows by case. A case that is run again takes its old row's place."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, dict[str, Row]()
        self._made_with = {"machine": machine.host_name(), "versions": machine.versions()}
        if path.exists():
            found = read_json(path)
            if not isinstance(found, dict) or not isinstance(found.get("cases"), dict):
                raise InputError(f"{path} is no record of the benchmark; choose another --record")
            if {name: found.get(name) for name in self._made_with} != self._made_with:
                raise InputError(
                    f"{path} was made on another machine, or with other versions, so its figures "
                    "could not be compared with these; choose another --record"
                )
            self._rows = found["cases"]
        elif not path.parent.is_dir():
            raise InputError(f"{path.parent} does not exist")

    def add(self, row: Row) -> None:
        """Write the row at once, so that a stop loses only the case in hand."""
        if others := {old.get("device") for old in self._rows.values()} - {row.get("device")}:
            raise InputError(f"{self._path} was made on {others.pop()}; choose another --record")
        self._rows[row["case"]] = {
            name: float(f"{value:.4g}") if isinstance(value, float) else value
            for name, value in row.items()
        }
        write_whole(
            self._path, json.dumps(self._made_with | {"cases": self._rows}, indent=1) + "\n"
        )
