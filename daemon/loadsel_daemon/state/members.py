"""The servers of each pool that has controls, so that controls can follow them even across a restart."""

import json

from loadsel_daemon.state.folder import Folder, replacing

Members = dict[str, set[str]]  # by pool
_FILE = "members.json"


def read_members(folder: Folder) -> Members:
    if (path := folder.path / _FILE).exists():
        with folder.reading(path):
            return {pool: set(servers) for pool, servers in json.loads(path.read_bytes()).items()}
    return {}


def write_members(folder: Folder, members: Members) -> None:
    with replacing(folder.path / _FILE) as file:
        file.write(json.dumps(members, default=sorted).encode() + b"\n")
