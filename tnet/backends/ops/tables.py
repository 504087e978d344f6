"""Declares the ops on rows of large tables: embeddings, and the classes of a sampled softmax."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array, Candidates, Cursor, Rows, Targets, Update


class TableOps(ABC):
    """Reads and updates only those rows of a table that a batch uses."""

    @abstractmethod
    def embed(self, ids: Array, table: Array, mean: bool, out: Array) -> None:
        """Add up, or average, the rows of `table` that each row of `ids` names.

        Ids are float32, which holds each exactly. One that is outside the table names nothing.
        """

    @abstractmethod
    def sum_by_id(self, ids: Array, dy: Array, mean: bool, distinct: Array, out: Array) -> None:
        """Compute the adjoint of `embed`, without the table: `out` has a row for each element of `ids`.

        Where an id first occurs, `distinct` holds it and `out` its sum, added in order; elsewhere -1 and 0.
        """

    @abstractmethod
    def update_rows(
        self, value: Array, operand: Array, distinct: Array, gradient: Array, rule: Update
    ) -> None:
        """Run `update` without momentum, for the rows that `sum_by_id` found."""

    @abstractmethod
    def draw_candidates(self, cursor: Cursor, rows: Rows, targets: Targets, candidates: Candidates) -> None:
        """Fill `candidates.ids` for this step."""

    @abstractmethod
    def sampled_cross_entropy(
        self,
        logits: Array,
        at_label: Array,
        bias: Array,
        candidates: Candidates,
        rows: Rows,
        targets: Targets,
        totals: Array,
        gradient: Array,
    ) -> None:
        """Compute cross-entropy, estimating the partition from the samples other than the row's label.

        `logits` are the samples' and `at_label` the labels', both without bias. `at_label` becomes its
        derivative.
        """
