"""One table gives one data set and one model, whatever holds it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jmlcc
from jmlcc.data import join_tags, read
from jmlcc.data.readers import _delimited

TAGS = ["calm", "None", "film noir", "250.0", "雨", "bus (red, slow)"]


def random_table(seed, n=40):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return [None if random.random() < 0.15 else value for value in values]

    words = np.array(["rain", "sun,", "it's", '"so"', "café", "NA"])
    return {
        "id": [f"{row:03}" for row in random.permutation(n)],
        "size": with_gaps((random.normal(size=n) * 10.0 ** random.integers(4)).round(3).tolist()),
        "count": random.integers(-5, 2000, n).tolist(),
        "live": (random.random(n) < 0.5).tolist(),
        "key": with_gaps(random.choice(["N", "F", "None"], n).tolist()),
        "day": pd.to_datetime(random.integers(20_000, size=n), unit="D").date.tolist(),
        "plot": [" ".join(random.choice(words, 4)) for _ in range(n)],
        "vector": random.normal(size=(n, 3)).round(4).tolist(),
        "tags": [[tag for tag in TAGS if random.random() < 0.3] for _ in range(n)],
        "wet": with_gaps(random.integers(2, size=n).tolist()),
        "pain": with_gaps(random.choice(["None", "Mild", "Severe"], n).tolist()),
    }


def sources(columns, folder):
    polars, frame = pytest.importorskip("polars"), pd.DataFrame(columns)
    flat = frame.assign(tags=join_tags(columns["tags"]), vector=frame["vector"].map(str))
    flat.to_csv(folder / "a.csv", index=False)
    flat.to_excel(folder / "a.xlsx", index=False)
    frame.to_parquet(folder / "a.parquet")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    (folder / "a.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in rows))
    return [frame, polars.DataFrame(columns), *sorted(folder.glob("a.*"))]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "labels",
    [
        {"tags": "tags", "ignore": "wet,pain"},
        {"labels": "wet,pain", "classes": "pain", "ignore": "tags"},
    ],
    ids=["tags", "columns"],
)
def test_every_file_and_frame_gives_the_same_data_and_predictions(tmp_path, seed, labels):
    columns = random_table(seed)
    first, *others = (
        read(source, id="id", text="plot", **labels) for source in sources(columns, tmp_path)
    )
    assert first.ids == columns["id"]
    assert_array_equal(first.X["size"], np.array(columns["size"], float))
    if "tags" in labels:
        assert first.Y.tolist() == [[x in row for x in sorted(TAGS)] for row in columns["tags"]]

    def predictions(data):
        return jmlcc.BinaryRelevance(penalty=1.0).fit(data.X, data.Y).predict_proba(data.X)

    expected = predictions(first)
    for data in others:
        pd.testing.assert_frame_equal(data.X, first.X, check_exact=True)
        assert_array_equal(data.Y, first.Y)
        assert (data.ids, data.label_names) == (first.ids, first.label_names)
        assert_array_equal(predictions(data), expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_estimator_learns_from_a_frame_what_it_learns_from_the_file(library):
    columns = random_table(0)
    frame = pytest.importorskip(library).DataFrame(columns)
    features = ["size", "count", "live", "key", "plot", "vector"]
    data = read(frame[[*features, "tags"]], tags="tags", text="plot")
    expected = jmlcc.BinaryRelevance(penalty=1.0).fit(data.X, data.Y).predict_proba(data.X)
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(frame[features], frame["tags"])
    assert model.label_names_ == data.label_names
    assert_allclose(model.predict_proba(frame), expected, atol=1e-6)


@pytest.mark.parametrize(
    "tag", ["a|b", "a, b", "a;b", "=a", "'=a", "-a", "?", "[a]", "<a>", "nan", "a\nb", "a b", "0"]
)
def test_written_tags_are_read_back(tmp_path, tag):
    for rows in [[tag], []], [[tag, "a"], ["b"], [tag], ["a"]]:
        pd.DataFrame({"x": 1, "t": join_tags(rows)}).to_csv(tmp_path / "a.csv", index=False)
        data = read(tmp_path / "a.csv", tags="t")
        assert [set(np.array(data.label_names)[row == 1]) for row in data.Y] == list(map(set, rows))


@pytest.mark.parametrize(
    "last",
    [
        *("007,2.5,1,0,a", "007,NA,1,,", "007,$3,yes,0,a", '007,"1,234",1,0,"a,b"', ",,,,", ""),
        *("007,2.5,1,0", "007,2.5,1,0,a,", "007,2.5,2,0,a", "007,inf,1,0,a", "i,x,p,q,t"),
        *('"007","2.5",1,0,"a|b"', '007,2.5,1,0,"a\nb"', '007,2.5,1,0,"a', '"0,7",2.5,1,0'),
    ],
)
@pytest.mark.parametrize("labels", [{"labels": "p,q", "ignore": "t"}, {"tags": "t"}])
def test_pandas_parser_gives_what_the_slow_one_does(write, monkeypatch, last, labels):
    rows = [f"{row:03},{row / 7},{row % 2},0,250.{'0' * (row % 3)}\n" for row in range(10, 260)]
    path = write("a.csv", "".join(["Title\n\ni,x,p,q,t\n", *rows, last, "\n999,1,0,0,250.0\n"]))

    def outcome():
        try:
            data = read(path, id="i", **labels)
        except ValueError as error:
            return str(error)
        return data.ids, data.label_names, np.hstack([data.X, data.Y]).astype("f4").tobytes()

    quick = outcome()
    monkeypatch.setattr(_delimited, "_plain_table", lambda *_: None)
    assert quick == outcome()
