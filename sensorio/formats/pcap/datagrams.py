"""Turn the packets of a capture into UDP datagrams: copies are marked and IP fragments joined. No I/O.

The datagrams are the same however the capture is chunked. They come in the order in which they were completed.
"""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array
from sensorio.formats.pcap.kernels import datagrams as d
from sensorio.formats.pcap.kernels import packets as k


class Reassembler:
    """Holds the fragments of incomplete datagrams from one chunk to the next. Their bytes stay with the caller."""

    def __init__(self) -> None:
        self._recent = np.zeros((d.SETS * d.WAYS, d.RECENT_COLUMNS), np.int64)
        self._flows = np.zeros((d.FLOWS, d.FLOW_COLUMNS), np.int64)
        self._waiting = np.empty((0, k.ITEM_COLUMNS), np.int64)
        self._settled: list[Array] = []
        self._offset = 0

    def feed(self, data: Array, items: Array, walked: int, final: bool) -> tuple[Array, int]:
        """Take the new items of `data`, which end at `walked`.

        Returns:
            The items that are settled, and how many bytes of `data` the next call does not need. A joined datagram
            is a DATAGRAM and its CONTINUATIONs. The fragments of an incomplete one keep their kinds.
        """
        if items[:, k.VIEW].any():
            d.mark_copies(data, self._offset, items, self._recent, self._flows)
        kinds = items[:, k.KIND]
        is_fragment = (kinds == k.FIRST_FRAGMENT) | (kinds == k.LATER_FRAGMENT)
        if len(self._waiting) or is_fragment.any():
            fragments = np.concatenate([self._waiting, items.compress(is_fragment, axis=0)])
            items = self._join(data, fragments, items.compress(~is_fragment, axis=0), walked, final)
        used = int(self._waiting[0, k.IP]) if len(self._waiting) else walked
        # A part that accounts for no bytes is passed over by readers, so it must have nothing else to tell.
        self._settled.append(items)
        if not used and not final:
            return items[:0], 0
        if len(self._settled) > 1:
            items = np.concatenate(self._settled)
        self._settled = []
        self._waiting[:, [k.START, k.IP]] -= used
        self._offset += used
        return items, used

    def _join(self, data: Array, fragments: Array, others: Array, walked: int, final: bool) -> Array:
        facts = np.empty((len(fragments), d.FRAGMENT_COLUMNS), np.int64)
        d.describe_fragments(data, fragments, facts)
        d.join_fragments(data, np.argsort(facts[:, d.KEY], kind="stable"), walked, final, fragments, facts)
        outcomes = facts[:, d.OUTCOME]
        self._waiting = fragments[outcomes == d.WAITING]
        completing = np.where(outcomes >= 0, outcomes, np.arange(len(fragments)))
        # A fragment starts less than 2^16 bytes into its datagram.
        fragment_ranks = fragments[completing, k.START] << 16 | facts[:, d.BEGIN]
        ranks = np.concatenate([fragment_ranks, others[:, k.START] << 16])
        settled = np.concatenate([outcomes != d.WAITING, np.ones(len(others), bool)])
        order = np.argsort(ranks, kind="stable")
        rows: Array = np.concatenate([fragments, others]).take(order[settled[order]], axis=0)
        return rows
