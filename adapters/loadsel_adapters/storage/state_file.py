"""A state as a zip file of JSON and numpy arrays. Zip checksums each member, and nothing is pickled."""

import json
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import IO, Any

import numpy as np

from loadsel.arrays import Array, State

_INDEX = "state.json"
Place = tuple[str | int, ...]


def write_state(file: IO[bytes], state: State) -> None:
    """Equal states give equal bytes."""
    arrays: dict[Place, Array] = {}
    index = {"state": _without_arrays(state, (), arrays), "arrays": list(arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index))
        for number, array in enumerate(arrays.values()):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_state(path: Path) -> State:
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        index = json.loads(archive.read(_INDEX))
        for number, (*parents, key) in enumerate(index["arrays"]):
            with archive.open(f"{number}.npy") as member:
                reduce(getitem, parents, index["state"])[key] = np.load(member, allow_pickle=False)
    state: State = index["state"]
    return state


def _without_arrays(value: Any, place: Place, arrays: dict[Place, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[place] = value
        return None
    if isinstance(value, dict):
        return {key: _without_arrays(item, (*place, key), arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, (*place, position), arrays) for position, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value
