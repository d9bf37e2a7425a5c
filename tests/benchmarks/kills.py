"""Acknowledged samples lost to `kill -9` at random moments, and to power cuts if a disk can be mounted.

Give a number of each; one takes 2 s.
"""

import sys
import tempfile
from pathlib import Path

from tests.daemon.disk import CannotMountError, small_disk
from tests.daemon.kills import lost_in


def power_cuts(count, folder):
    with small_disk(Path(folder), 128) as disk:
        return lost_in(count, disk.path, after_each=disk.cut_power)


def main():
    count, has_lost = int(sys.argv[1]) if sys.argv[1:] else 20, False
    print(f"{'fault':12}times  acknowledged  lost")
    for name, trial in {"kill -9": lost_in, "power cut": power_cuts}.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                acknowledged, lost = trial(count, folder)
            except CannotMountError as error:
                print(f"{name:12}{error}")
                continue
        print(f"{name:12}{count:5}  {acknowledged:12}  {len(lost):4}", flush=True)
        has_lost |= bool(lost)
    sys.exit(has_lost)


if __name__ == "__main__":
    main()
