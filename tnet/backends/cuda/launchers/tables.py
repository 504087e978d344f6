"""Runs the ops on rows of large tables on a GPU: embeddings, and the classes of a sampled softmax."""

import numpy as np

from tnet.backends.arguments import Candidates, Cursor, Rows, Targets, Update
from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import over_elements, over_rows
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.recorder import Recorder


class Tables(Recorder):
    """Implements `TableOps` on a GPU."""

    def embed(self, ids: DeviceArray, table: DeviceArray, mean: bool, out: DeviceArray) -> None:
        self._each("tables.embed", table, out, ids, mean)

    def sum_by_id(
        self, ids: DeviceArray, dy: DeviceArray, mean: bool, distinct: DeviceArray, out: DeviceArray
    ) -> None:
        (entries,) = distinct.shape
        flat = self.reshaped(ids, (entries,))
        order, places = self.zeros((entries,), np.int32), self.zeros((3, entries), np.int32)
        geometry = over_rows(entries, entries // 16)
        self._add(Launch("tables.sort_ids", (dy, out), geometry, flat, distinct, order, places))
        self._each("tables.sum_pieces", dy, out, ids, order, places, mean)
        self._add(Launch("tables.join_pieces", (dy, out), over_elements(out.shape), out, order, places))

    def update_rows(
        self,
        value: DeviceArray,
        operand: DeviceArray,
        distinct: DeviceArray,
        gradient: DeviceArray,
        rule: Update,
    ) -> None:
        numbers = (rule.rate, rule.clip, float(rule.step), float(rule.decay))
        geometry = over_elements(gradient.shape)
        self._over(geometry, "update.update_rows", value, operand, distinct, gradient, *numbers)

    def draw_candidates(self, cursor: Cursor, rows: Rows, targets: Targets, candidates: Candidates) -> None:
        ids, wanted = candidates.ids, (rows.frames, targets.ids, targets.weights)
        arguments = (ids, candidates.bounds, cursor.key, cursor.step, *wanted)
        self._add(Launch("sampled.draw_candidates", (ids, ids), over_elements(ids.shape), *arguments))

    def sampled_cross_entropy(
        self,
        logits: DeviceArray,
        at_label: DeviceArray,
        bias: DeviceArray,
        candidates: Candidates,
        rows: Rows,
        targets: Targets,
        totals: DeviceArray,
        gradient: DeviceArray,
    ) -> None:
        rest = (at_label, bias, candidates.ids, candidates.log_expected, rows.frames, targets.weights, totals)
        geometry = over_rows(logits.shape[0], logits.shape[1])
        self._over(geometry, "sampled.sampled_cross_entropy", logits, gradient, *rest)
