"""The columns with a value for each patient and stage: arms, covariates, propensities and rewards."""

from collections.abc import Callable, Sequence

import numpy as np

from sojourn import limits
from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.covariates import learn_covariate
from sojourn.data.features import Covariate, Features
from sojourn.data.layouts.entrants import Entrants, joined, read_by_stage
from sojourn.data.open_arms import read_open_arms
from sojourn.data.schema import Layout, at_stage
from sojourn.data.timing.measurements import Measurements
from sojourn.errors import InputError, some
from sojourn.tables.columns import Column
from sojourn.tables.reader import Sheet

#: Small enough that none of many thousands of sparse covariates is refused by chance.
_CHANCE_OF_GAPS = 1e-7


def read_arms(sheet: Sheet, layout: Layout, entrants: Entrants) -> tuple[list[tuple[Label, ...]], list[Ints]]:
    """Return the arms given at each stage, and each entrant's code among them."""
    labels_of: dict[str, tuple[Label, ...]] = {}

    def read(column: Column) -> Ints:
        codes, labels_of[column.name] = column.arms()
        remedy = "Fill it in, or pass drop_unassigned to leave these patients out."
        if (codes < 0).any() and any(column[codes < 0].distinct[1]):
            remedy += " If this is an arm's name, choose one that does not mean a missing value."
        column.refuse(codes < 0, "has no arm", remedy)
        return codes

    found = read_by_stage(sheet, layout.arm, entrants.rows, read)
    arms: list[tuple[Label, ...]] = []
    codes: list[Ints] = []
    for stage in range(len(entrants.rows)):
        name = sheet.names[sheet.position(at_stage(layout.arm, stage))]
        given = np.bincount(found[stage]) > 0
        if given.sum() > limits.MOST_ARMS:
            raise InputError(
                f"Column {name!r} has {given.sum():,} different arms; the limit is {limits.MOST_ARMS}. "
                "Check that it is the right column, or group the arms."
            )
        arms.append(tuple(labels_of[name][code] for code in np.flatnonzero(given)))
        codes.append((np.cumsum(given) - 1)[found[stage]])
    return arms, codes


def read_offers(
    sheet: Sheet, layout: Layout, entrants: Entrants, arms: Sequence[tuple[Label, ...]], given: Sequence[Ints]
) -> list[Bools]:
    """Return the arms that were open to each stage's entrants."""
    offers, every_arm = [], [arm for each in arms for arm in each]
    for stage, rows in enumerate(entrants.rows):
        open_arms = np.ones((len(rows), len(arms[stage])), bool)
        if (name := at_stage(layout.open_arms, stage)) is not None:
            open_arms = read_open_arms(sheet[name][rows], arms[stage], every_arm)
            closed = ~open_arms[np.arange(len(rows)), given[stage]]
            sheet[name][rows].refuse(closed, "leaves out the arm that was given", "Correct one or the other.")
        offers.append(open_arms)
    return offers


def covariate_values(
    sheet: Sheet,
    measurements: Measurements | None,
    name: str,
    entrants: Entrants,
    starts: Sequence[Floats],
    stages: Sequence[int],
    code: Callable[[Column], Floats],
) -> list[Floats]:
    """Return what was known of a covariate at the decisions of these stages, coding all its cells at once."""
    rows = joined([entrants.rows[stage] for stage in stages])
    if measurements is None or name not in measurements.visits.names:
        values = code(sheet[name][rows])
    else:
        own = sheet[name][rows] if name in measurements.visits.baseline else None
        patients = np.concatenate([entrants.patients[stage] for stage in stages])
        values = measurements.latest(name, own, patients, np.concatenate([starts[at] for at in stages]), code)
    by_stage = []
    for stage in stages:
        by_stage.append(values[: len(entrants.rows[stage])])
        values = values[len(entrants.rows[stage]) :]
    return by_stage


def read_covariates(
    sheet: Sheet,
    measurements: Measurements | None,
    entrants: Entrants,
    starts: Sequence[Floats],
    lists: list[list[str]],
    marked: set[str],
    labels: Sequence[Label],
) -> list[Features]:
    """Code each column once, so that all stages share its categories."""
    if len(lists) not in (1, len(labels)):
        raise InputError(
            f"covariates has {len(lists)} lists, but there are {len(labels)} stages. "
            "Give one list for all stages, or one for each."
        )
    wanted = [set(lists[stage if len(lists) > 1 else 0]) for stage in range(len(entrants.rows))]
    columns: list[list[Covariate]] = [[] for _ in wanted]
    blocks = [np.empty((len(rows), len(names))) for rows, names in zip(entrants.rows, wanted, strict=True)]
    left_out: dict[int, list[str]] = {}
    learned: dict[str, Covariate] = {}
    for name in sorted(set().union(*wanted)):

        def learn(column: Column, name: str = name) -> Floats:
            learned[name], values = learn_covariate(name, column, name in marked)
            return values

        stages = [stage for stage, names in enumerate(wanted) if name in names]
        by_stage = covariate_values(sheet, measurements, name, entrants, starts, stages, learn)
        for stage, values in zip(stages, by_stage, strict=True):
            if np.isnan(values).all():
                left_out.setdefault(stage, []).append(name)
            else:
                blocks[stage][:, len(columns[stage])] = values
                columns[stage].append(learned[name])
    for stage, names in sorted(left_out.items()):
        sheet.source.note(
            f"Left out of stage {labels[stage]}, where they are always empty: {some(names, len(names))}."
        )
    return [
        Features(np.ascontiguousarray(block[:, : len(its_columns)]), tuple(its_columns))
        for block, its_columns in zip(blocks, columns, strict=True)
    ]


def refuse_measured_later(sheet: Sheet, covariates: Sequence[str], entrants: Entrants) -> None:
    """Refuse a wide table's covariate of every stage that only those who reached a later one have."""
    for name in covariates if entrants.depth.min() < len(entrants.rows) else ():
        depths = entrants.depth[~sheet[name][entrants.rows[0]].empty()]
        earliest = depths.min(initial=len(entrants.rows))
        # Were its gaps unrelated to how far patients got, all its values would lie there with this chance.
        if np.mean(entrants.depth >= earliest) ** len(depths) < _CHANCE_OF_GAPS:
            raise InputError(
                f"Column {name!r} is filled in only for patients who entered stage {earliest}, so it was not "
                "known at the first decision. Give covariates a list for each stage."
            )


def read_propensities(column: Column) -> Floats:
    """Return the known chances of the arms received."""
    chances = column.numbers(required=True)
    remedy = "Give the chance of the arm received: above 0 and at most 1."
    column.refuse((chances <= 0) | (chances > 1), "has impossible propensities", remedy)
    return chances


def read_rewards(sheet: Sheet, layout: Layout, entrants: Entrants) -> dict[int, Floats]:
    """Return the rewards of each stage that has any."""
    if not (layout.wide and len(layout.reward) == 1 and any(layout.reward)):
        return read_by_stage(
            sheet, layout.reward, entrants.rows, lambda column: column.numbers(required=True)
        )
    total = sheet[layout.reward[0]][entrants.rows[0]].numbers(required=True)  # paid at the last stage entered
    return {
        stage: np.where(entrants.last(stage), total[patients], 0.0)
        for stage, patients in enumerate(entrants.patients)
    }
