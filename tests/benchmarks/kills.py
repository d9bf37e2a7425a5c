"""Acknowledged samples lost to `kill -9` at random moments. Give a number of kills; each takes 2 s."""

import sys
import tempfile

from tests.daemon.kills import lost_in

if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 40
    with tempfile.TemporaryDirectory() as folder:
        acknowledged, lost = lost_in(kills, folder)
    print(f"kills  acknowledged  lost\n{kills:5}  {acknowledged:12}  {len(lost):4}")
    sys.exit(bool(lost))
