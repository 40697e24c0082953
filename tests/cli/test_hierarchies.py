"""Paths, levels, taxonomies and leaf tags, from describe to predict."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jmlcc import load

BR = "--method br --penalty 0.1 --out model"
LEVELS = ["level1", "level2", "level3"]
PARENTS = {"cat": "animal", "dog": "animal", "car": "vehicle"}


@pytest.fixture(autouse=True)
def leaves(tmp_path):
    """The inputs, and the rows of leaf-tags.csv with their tags as paths."""
    shutil.copytree(
        Path(__file__).parents[1] / "data/inputs/hierarchies", tmp_path, dirs_exist_ok=True
    )
    rows = pd.read_csv(tmp_path / "leaf-tags.csv")
    paths = rows["tags"].map(PARENTS) + "--" + rows["tags"]
    rows.assign(tags=paths).to_csv(tmp_path / "paths.csv", index=False)
    return rows


def table(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


def words(text):
    return " ".join(text.split())


def test_levels_come_back_as_columns_or_as_one_path(jmlcc):
    jmlcc(f"fit level-columns.csv --levels level* {BR}")
    rows = pd.read_csv("level-columns.csv", keep_default_na=False)
    rows.drop(columns=LEVELS).to_csv("new.csv", index=False)
    predicted = table(jmlcc("predict model new.csv"))
    assert predicted[LEVELS[:2]].equals(rows[LEVELS[:2]])
    assert predicted[LEVELS].merge(rows[LEVELS].drop_duplicates()).shape[0] == len(rows)
    paths = ["/".join(filter(None, row)) for row in predicted[LEVELS].to_numpy()]
    assert table(jmlcc("predict model new.csv --most-specific"))["labels"].tolist() == paths


def test_a_known_first_level_leaves_the_others_to_predict(jmlcc):
    jmlcc(f"fit level-columns.csv --levels level* {BR}")
    Path("new.csv").write_text("a,b,c,level1\n0,3,0,home\n0,3,0,sport\n")
    predicted = table(jmlcc("predict model new.csv --known"))
    assert predicted[LEVELS[:2]].to_numpy().tolist() == [["home", "garden"], ["sport", ""]]


def test_leaf_tags_with_rules_give_what_closed_tags_do(jmlcc, leaves):
    closed = leaves["tags"] + "|" + leaves["tags"].map(PARENTS)
    leaves.assign(tags=closed).to_csv("closed.csv", index=False)
    flags = "--tags tags --constraints rules.json"
    results = []
    for name in "closed.csv", "leaf-tags.csv":
        fitted = jmlcc(f"fit {name} {flags} {BR}")
        assert "30 rows, 3 features, 5 labels" in fitted.out
        jmlcc(f"evaluate {name} {flags} --test {name} --methods br --penalty 1 --json out.json")
        scores = json.loads(Path("out.json").read_text())["results"]
        results.append((scores, jmlcc(f"predict model {name} --known").out))
    assert '"animal", "vehicle"' in fitted.err
    assert results[0] == results[1]
    assert results[0][0]["br"]["exact_match"] == [1]
    assert table(jmlcc("predict model leaf-tags.csv --most-specific"))["tags"].equals(
        leaves["tags"]
    )


@pytest.mark.parametrize("flags", ["", "--sparse-labels"])
def test_most_specific_leaves_out_the_ancestors(jmlcc, leaves, flags):
    jmlcc(f"fit paths.csv --tags tags --path-separator=-- {flags} {BR}")
    paths = pd.read_csv("paths.csv")["tags"]
    whole = leaves["tags"].map(PARENTS) + "|" + paths
    assert table(jmlcc("predict model paths.csv"))["tags"].equals(whole)
    assert table(jmlcc("predict model paths.csv --most-specific"))["tags"].equals(paths)


def test_most_specific_shortens_label_sets_and_needs_a_hierarchy(jmlcc):
    jmlcc(f"fit paths.csv --tags tags --path-separator=-- {BR}")
    listed = table(jmlcc("predict model paths.csv --most-specific --label-sets 1"))
    assert listed["tags"].equals(pd.read_csv("paths.csv")["tags"])
    jmlcc(f"fit paths.csv --tags tags {BR}")
    assert "has none" in jmlcc("predict model paths.csv --most-specific", status=1).err


def test_a_model_needs_its_taxonomy_no_more(jmlcc):
    flags = "--tags tags --taxonomy ontology-records.json"
    refusal = jmlcc(f"fit ontology-rows.csv {flags} --out ontology-records.json --force", status=1)
    assert "is also an input" in refusal.err
    jmlcc(f"fit ontology-rows.csv {flags} {BR}")
    Path("ontology-records.json").unlink()
    predicted = table(jmlcc("predict model ontology-rows.csv --known"))
    assert predicted["tags"].tolist() == ["animal|cat", "animal|dog", "animal|cat"]


def test_a_path_that_only_the_test_file_has_joins_the_hierarchy(jmlcc):
    Path("test.csv").write_text(Path("level-columns.csv").read_text() + "0,3,0,home,garden,hoes\n")
    flags = "--levels level* --test test.csv --methods br --penalty 1 --json out.json"
    jmlcc(f"evaluate level-columns.csv {flags}")
    levels = pd.DataFrame(json.loads(Path("out.json").read_text())["level_results"]["br"])
    assert levels["labels"].tolist() == [2, 2, 3]


def test_rules_hold_among_hundreds_of_sparse_paths(jmlcc):
    leaves = np.arange(520) % 260
    X = np.eye(10)[leaves % 10] + np.random.default_rng(0).normal(0, 0.3, (520, 10))
    paths = [f"top{leaf % 10}/leaf{leaf}" for leaf in leaves]
    pd.DataFrame(X).add_prefix("x").assign(tags=paths).to_csv("many.csv", index=False)
    jmlcc(f"fit many.csv --tags tags --path-separator / --sparse-labels {BR}")
    assert len(load("model").constraints.implies) == 260
    cells = table(jmlcc("predict model many.csv --costs 1,200"))["tags"]
    assert cells.str.contains("/").mean() > 0.9
    for tags in cells.str.split("|"):
        assert {tag.partition("/")[0] for tag in tags} <= set(tags)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("paths.csv --tags tags", '--path-separator="--"'),
        ("level-columns.csv --classes level*", '--levels "level1,level2,level3"'),
        ("closed-tags.csv --tags tags", None),
        ("crossed.csv --classes size,colour", None),
    ],
)
def test_describe_names_the_flag_for_a_plain_hierarchy_and_for_no_other(jmlcc, arguments, advice):
    Path("crossed.csv").write_text("size,colour\n" + "big,red\nbig,tan\nwee,red\nwee,tan\n" * 3)
    out = words(jmlcc(f"describe {arguments}").out)
    assert advice in out if advice else "hierarchy" not in out
