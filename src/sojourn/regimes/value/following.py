"""Following a patient's chance of being in a stage, as it leaves by the ways that their neighbours took."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel, kernel_array

#: How a training patient left the stage.
CENSORED, DIED, MOVED = range(3)
#: Curves are padded to a multiple of this length, since the compiler's vector loops take no fewer numbers.
RUN = 32


class Fates(NamedTuple):
    """What became of the patients who may be neighbours.

    Attributes
    ----------
    cell, way : ndarray of shape (n_members,)
        When and how each left the stage.
    curve : ndarray of shape (n_members,)
        The row of `after` of one who moved on.
    after : ndarray of shape (n_moved + 1, padded width)
        The chance of the event by each knot, for each plan in turn.
    width : int
        That of `after` without its padding.
    """

    cell: Ints
    way: Ints
    curve: Ints
    after: Floats
    width: int

    @classmethod
    def of(cls, cell: Ints, died: Bools, mover: Ints, after: Floats) -> Self:
        """Gather the members' own rows of `after`, which `mover` gives; it is -1 for the rest."""
        moved, width = mover >= 0, after.shape[1]
        own = np.zeros((np.count_nonzero(moved) + 1, -(-width // RUN) * RUN), np.float32)
        own[1:, :width] = after[mover[moved]]
        codes = cell, np.select([moved, died], [MOVED, DIED], CENSORED), moved.cumsum() * moved
        cell, way, curve = (kernel_array(each, np.uint32) for each in codes)
        return cls(cell, way, curve, own, width)


def follow(weights: Sequence["sparse.csr_array"], fates: Fates, received: Bools, inflow: Floats) -> Floats:
    """Return the chance of the event by each knot under each plan, of shape (2, n_rows, width).

    The first is for a unit mass at the start, and the second, where the arm was `received`, for the `inflow`
    at each knot. A row's weights on its neighbours are the sum of those in `weights`.
    """
    stacked, n_members = sparse.vstack(weights, format="csr"), len(fates.cell)
    listed = (
        kernel_array(stacked.indptr, np.int64),
        kernel_array(stacked.indices, np.int64),
        kernel_array(stacked.data, np.float32),
    )
    most = len(weights) * int(np.diff(stacked.indptr).max()) + 4
    work = _Work(
        np.zeros(n_members, np.float32),
        np.zeros(most, np.uint32),
        np.zeros(most, np.float32),
        np.zeros((3, inflow.shape[1])),
        np.zeros(inflow.shape[1]),
        np.zeros(inflow.shape[1], np.float32),
    )
    losses = np.zeros((2, len(received), fates.after.shape[1]), np.float32)
    _follow(listed, fates, received, kernel_array(inflow), work, losses)
    return losses[:, :, : fates.width]


class _Work(NamedTuple):
    """Room for one row. `total` holds each member's weight while it is added up, and is otherwise 0."""

    total: Floats
    movers: Ints
    weights: Floats
    leaving: Floats
    at_risk: Floats
    share: Floats


@kernel(allocates=False, fastmath=True)
def _follow(
    listed: tuple[Ints, Ints, Floats],
    fates: Fates,
    received: Bools,
    inflow: Floats,
    work: _Work,
    losses: Floats,
) -> None:
    n_knots, leaving, at_risk, share = inflow.shape[1], work.leaving, work.at_risk, work.share
    for row in range(len(received)):
        n_movers, later = _tally(listed, row, len(received), fates, work), 0.0
        for knot in range(n_knots - 1, -1, -1):
            later += leaving[CENSORED, knot] + leaving[DIED, knot] + leaving[MOVED, knot]
            at_risk[knot] = later
        for flows in range(1 + received[row]):
            loss, mass, deaths = losses[flows, row], 1.0 - flows, 0.0
            for knot in range(n_knots):
                # The mass in the stage is shared among the neighbours who are still in it.
                share[knot] = each = mass / at_risk[knot] if at_risk[knot] > 0 else 0.0
                deaths += each * leaving[DIED, knot]
                mass += flows * inflow[row, knot] - each * (leaving[DIED, knot] + leaving[MOVED, knot])
                for place in range(knot, fates.width, n_knots):
                    loss[place] = deaths
            _add_curves(fates, work, n_movers, loss)


@kernel(allocates=False)
def _tally(listed: tuple[Ints, Ints, Floats], row: int, n_rows: int, fates: Fates, work: _Work) -> int:
    """Add up a row's weights by way and cell. List the neighbours who moved on, each once, and count them."""
    (pointers, columns, weights), total, n_found = listed, work.total, np.uint64(0)
    for part in range(row, len(pointers) - 1, n_rows):
        for entry in range(np.uint64(pointers[part]), np.uint64(pointers[part + 1])):
            member = work.movers[n_found] = np.uint32(columns[entry])
            n_found += np.uint64(total[member] == 0)
            total[member] += weights[entry]
    work.leaving[:] = 0.0
    n_movers = np.uint64(0)
    for place in range(n_found):
        member = work.movers[place]
        weight, total[member] = total[member], 0
        work.leaving[fates.way[member], fates.cell[member]] += weight
        work.movers[n_movers], work.weights[n_movers] = member, weight
        n_movers += np.uint64(fates.way[member] == MOVED)
    return int(np.int64(n_movers))


@kernel(allocates=False, fastmath=True)
def _add_curves(fates: Fates, work: _Work, n_movers: int, loss: Floats) -> None:
    """Add each mover's curve times the mass that leaves with them, four at a time."""
    after = fates.after
    for first in range(0, n_movers, 4):
        (a, of_a), (b, of_b) = (
            _carried(fates, work, first, n_movers),
            _carried(fates, work, first + 1, n_movers),
        )
        (c, of_c), (d, of_d) = (
            _carried(fates, work, first + 2, n_movers),
            _carried(fates, work, first + 3, n_movers),
        )
        for place in range(len(loss)):
            loss[place] += (
                a * after[of_a, place]
                + b * after[of_b, place]
                + c * after[of_c, place]
                + d * after[of_d, place]
            )


@kernel(allocates=False, forceinline=True)
def _carried(fates: Fates, work: _Work, place: int, n_movers: int) -> tuple[float, int]:
    """Return the mass that leaves with a listed mover, which is 0 past the list's end, and their curve."""
    member = work.movers[np.uint64(place)]
    mass = work.share[fates.cell[member]] * work.weights[np.uint64(place)] * np.float32(place < n_movers)
    return mass, fates.curve[member]
