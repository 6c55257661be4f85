import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.storage.regime_file import FORMAT_VERSION, to_bytes
from sojourn.storage.regime_format import tags
from sojourn.storage.regime_format.records import from_plain, map_records
from sojourn.storage.regime_format.upgrades import upgrade

KEPT = Path(__file__).with_name("kept")
#: The format in which each later tag first appeared.
SINCE = dict.fromkeys(
    [
        "coverage",
        "coverage/gap",
        "coverage/positivity",
        "default/averaging",
        "stage/reduction",
        "stage/screened",
        "stage/summaries",
        "values/binning",
        "values/posterior",
    ],
    2,
)


@pytest.mark.parametrize(
    "file", sorted(KEPT.glob("**/*.sojourn")), ids=lambda file: str(file.relative_to(KEPT))
)
def test_a_regime_saved_in_any_format_opens_and_recommends_as_it_did(file):
    advice = sj.load(file).recommend(file.with_name("patients.csv"))
    expected = pd.read_csv(file.with_suffix(".csv"), dtype={"caution": str}).fillna({"caution": ""})
    # Later formats add columns, and their limits are sums in single precision.
    pd.testing.assert_frame_equal(advice.iloc[:, :6], expected.iloc[:, :6], check_dtype=False, rtol=1e-5)
    pd.testing.assert_frame_equal(advice[expected.columns], expected, check_dtype=False, atol=1e-4)


def stored_fields(files):
    """Return each tag in these files with the names of its fields, after upgrading."""
    found = set()
    for file in files:
        contents = json.loads(zipfile.ZipFile(file).read("regime.json"))
        records = upgrade(from_plain(contents["regime"], lambda index: np.zeros(1, int)), contents["version"])
        map_records(lambda record: found.update((record.tag, name) for name in record.fields), records)
    return found


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_has_a_kept_regime_with_each_tag(version):
    kept = stored_fields((KEPT / f"format_{version}").rglob("*.sojourn"))
    assert {tag for tag, _ in kept} == {tag for tag in tags.PATHS if SINCE.get(tag, 1) <= version}


def test_what_is_stored_does_not_change_without_a_new_format():
    kept = sorted((KEPT / f"format_{FORMAT_VERSION}").rglob("*.sojourn"))
    assert stored_fields(io.BytesIO(to_bytes(sj.load(file))) for file in kept) == stored_fields(kept)


def test_a_class_and_its_field_can_be_renamed_without_a_new_format(monkeypatch):
    @dataclass(frozen=True)
    class Ridged:
        penalty: float
        n_times: int

    monkeypatch.setitem(tags._CLASSES, "stage/cox-settings", Ridged)
    monkeypatch.setitem(tags.RENAMED, "stage/cox-settings", {"ridge": "penalty"})
    for version in range(1, FORMAT_VERSION + 1):
        assert sj.load(KEPT / f"format_{version}/cox.sojourn").model == Ridged(4.0, 100)
