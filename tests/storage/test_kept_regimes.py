from pathlib import Path

import pandas as pd
import pytest

import sojourn as sj

KEPT = Path(__file__).with_name("kept")


@pytest.mark.parametrize(
    "file", sorted(KEPT.glob("**/*.sojourn")), ids=lambda file: str(file.relative_to(KEPT))
)
def test_a_regime_saved_in_any_format_opens_and_recommends_as_it_did(file):
    advice, expected = sj.load(file).recommend(file.with_name("patients.csv")), file.with_suffix(".csv")
    pd.testing.assert_frame_equal(advice, pd.read_csv(expected), check_dtype=False, rtol=1e-5)
