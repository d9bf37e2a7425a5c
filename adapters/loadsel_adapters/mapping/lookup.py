"""Keys to rows and codes to names, by column."""

from collections.abc import Hashable
from itertools import islice, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.telemetry.batch import as_names
from loadsel_adapters.mapping.series import Keys

NONE = -1
_STRIDE = 32


class Rows(dict[Hashable, int]):
    """The row of each key, in order of arrival.

    Senders repeat their series in much the same order. So of keys in a column only a few are looked up,
    the rest are guessed to follow them, and the guesses are checked all at once.
    """

    _written = pa.nulls(0, pa.binary())  # the keys of the first rows; `pa.array` here would load pandas

    def find(self, keys: Keys) -> Ints:
        """The row of each key, or NONE."""
        if not isinstance(keys, pa.Array):
            return np.fromiter(map(self.get, keys, repeat(NONE)), np.int64, len(keys))
        if len(keys) < _STRIDE or not self:
            return self.find(keys.to_pylist())
        if 16 * (len(self) - len(self._written)) > len(self._written):
            new = [key if isinstance(key, bytes) else None for key in islice(self, len(self._written), None)]
            self._written = pa.concat_arrays([self._written, pa.array(new, pa.binary())])
        anchors = self.find(keys.take(np.arange(0, len(keys), _STRIDE)).to_pylist())
        rows = (anchors[:, None] + np.arange(_STRIDE)).ravel()[: len(keys)] % len(self._written)
        is_right = pc.equal(self._written.take(rows), keys)
        if is_right.true_count < len(keys):
            wrong = np.flatnonzero(~np.asarray(is_right.fill_null(False)))
            rows[wrong] = self.find(keys.take(wrong).to_pylist())
        return np.asarray(rows)


class Codes(dict[str | None, int]):
    """Each name's position in a list, to which new names are added."""

    def __init__(self, names: list[str]) -> None:
        super().__init__({None: NONE} | {name: code for code, name in enumerate(names)})
        self.names = names

    def __missing__(self, name: str) -> int:
        self.names.append(name)
        return self.setdefault(name, len(self.names) - 1)

    def spelled(self, codes: Ints) -> pa.DictionaryArray:
        """Codes as a column of names, whose dictionary has only those that it uses."""
        if codes.max(initial=NONE) == NONE:
            return as_names(None, len(codes))
        position = np.zeros(len(self.names) + 1, np.int32)
        position[codes := codes.astype(np.intp)] = 1
        used = position[:NONE].nonzero()[0]
        position[used] = np.arange(len(used))
        indices = pa.array(position.take(codes), mask=codes == NONE if position[NONE] else None)
        names = pa.array([*map(self.names.__getitem__, used.tolist())], pa.string())
        return pa.DictionaryArray.from_arrays(indices, names, safe=False)
