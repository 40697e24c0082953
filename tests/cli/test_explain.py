import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

FIT = "fit songs.csv --labels calm,sad --id song --penalty 1 --out m.jmlcc --method"


def test_the_terms_name_the_planted_columns_and_give_the_predicted_probability(jmlcc, songs):
    jmlcc(f"{FIT} br")
    jmlcc("predict m.jmlcc songs.csv --out chances.csv")
    jmlcc("explain m.jmlcc songs.csv --all-labels --top 1 --out why.csv")
    why, chances = pd.read_csv("why.csv"), pd.read_csv("chances.csv", index_col="song")
    first = why.groupby(["label", "row"])["term"].first()
    assert set(first["calm"]) == {"tempo"}
    assert set(first["sad"]) == {"key = major", "key = minor"}
    sums = why.groupby(["label", "row"])["contribution"].sum()
    np.testing.assert_allclose(expit(sums["sad"][chances.index]), chances["P(sad)"], atol=1e-4)


def test_the_terminal_shows_the_first_rows_and_their_predicted_labels(jmlcc, songs, tmp_path):
    jmlcc(f"{FIT} br")
    run = jmlcc("explain m.jmlcc songs.csv")
    assert "The first 5 of 60 rows" in run.err
    for row in songs[:5].itertuples():
        if row.calm or row.sad:
            assert (f"Row {row.song}, sad" in run.out) == row.sad
    assert "Row s5" not in run.out
    run = jmlcc("explain m.jmlcc songs.csv --rows s7,s9 --label calm --plots figures")
    assert (run.out.count("Row "), run.out.count(", calm")) == (2, 2)
    assert len(list(tmp_path.glob("figures/*.png"))) == 2
    assert 'no row "s99"' in jmlcc("explain m.jmlcc songs.csv --rows s99", status=1).err


def test_neighbours_go_by_their_ids(jmlcc, songs):
    # A song between two that differ, so that neither can be spared.
    row = 1 + np.flatnonzero(songs["calm"].to_numpy()[:-2] != songs["calm"].to_numpy()[2:])[0]
    songs.assign(calm=songs["calm"].mask(songs.index == row)).to_csv("songs.csv", index=False)
    jmlcc(f"{FIT} icml --edges edges.csv")
    jmlcc("explain m.jmlcc songs.csv --edges edges.csv --out why.csv")
    why = pd.read_csv("why.csv")
    assert set(zip(why["row"], why["label"], strict=True)) == {(f"s{row}", "calm")}
    neighbours = set(why.query("kind == 'neighbour'")["term"])
    assert neighbours == {f"node s{row - 1}", f"node s{row + 1}"}


@pytest.mark.parametrize("column", ["=tempo", "@tempo"])
def test_a_name_that_looks_like_a_formula_stays_text(jmlcc, songs, column):
    songs.rename(columns={"tempo": column}).to_csv("songs.csv", index=False)
    jmlcc(f"{FIT} br")
    jmlcc("explain m.jmlcc songs.csv --out why.csv")
    assert f"'{column}" in set(pd.read_csv("why.csv")["term"])
