"""Proxies among trace rows, which have no labels to map."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import FACTS, Batch, make_batch, name_codes
from loadsel_adapters.relabel.routing import proxy_matcher
from loadsel_adapters.relabel.rules import MappingSettings


def with_proxies_as_signals(batch: Batch, settings: MappingSettings, pools: Iterable[str] = ()) -> Batch:
    """Rows name their servers outright, so only the operator's own patterns count, not the default ones.

    `pools` are those known to have servers, besides the batch's own.
    """
    if "proxy" not in settings.model_fields_set:
        return batch
    matches, is_proxy = proxy_matcher(settings), np.zeros(batch.num_rows, bool)
    for names in (batch["server"], batch["pool"]):
        is_proxy |= np.array([*map(bool, map(matches, names.dictionary.to_pylist())), False])[
            name_codes(names)
        ]
    if not is_proxy.any():
        return batch
    parts = [batch.filter(~is_proxy)]
    known = {*pools, *(pool or DEFAULT_POOL for pool in pc.unique(parts[0]["pool"]).to_pylist())}
    proxies = batch.filter(is_proxy & ~np.asarray(pc.is_in(batch["metric"], pa.array(FACTS))))
    own = proxies["pool"].cast(pa.string())
    fronts_all = pc.invert(pc.is_in(own, pa.array(sorted(known), pa.string())))
    for pool in sorted(known):
        rows = proxies.filter(pc.or_(fronts_all, pc.equal(own, pool).fill_null(False)))
        metric = pc.binary_join_element_wise("proxy", rows["metric"].cast(pa.string()), "_")
        time, value, kind = (np.asarray(rows[column]) for column in ("time", "value", "kind"))
        parts.append(
            make_batch(
                server=None, metric=metric, time=time, value=value, kind=kind, pool=pool, zone=rows["server"]
            )
        )
    return pa.concat_batches(parts)
