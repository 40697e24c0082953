"""Paths, levels and taxonomies all give the same tree or DAG."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jmlcc import Constraints
from jmlcc.data import Layout, ReadOptions, read, read_later, read_with_layout

pytestmark = pytest.mark.filterwarnings("error")

PATHS = {"tags": "tags", "text": "text", "path_separator": "--"}
LEVELS = {"levels": "level1,level2,level3"}


@pytest.fixture(autouse=True)
def hierarchies(inputs, monkeypatch):
    monkeypatch.chdir(inputs / "hierarchies")


def counts(data):
    """Rows, labels, 1s and implications."""
    return (*data.Y.shape, (data.Y == 1).sum(), len(data.constraints.implies))


def tag_sets(data):
    names = np.array(data.label_names)
    return [None if np.isnan(row).all() else set(names[row == 1]) for row in data.Y]


def later(training, path, **options):
    layout = read_with_layout(training, ReadOptions(**options))[1]
    layout = Layout.from_state(json.loads(json.dumps(asdict(layout))))
    return read_later(path, layout, ReadOptions())[0]


@pytest.fixture
def tags(tmp_path):
    def tags(cells, **options):
        pd.DataFrame({"x": 1, "t": cells}).to_csv(tmp_path / "a.csv", index=False)
        return read(tmp_path / "a.csv", tags="t", **options)

    return tags


@pytest.mark.parametrize("taxonomy", [None, "parent-children.taxonomy"])
def test_paths_get_their_ancestors(taxonomy):
    data = read("path-tags.jsonl", taxonomy=taxonomy, **PATHS)
    assert counts(data) == (4, 6, 10, 4)
    assert tag_sets(data)[2] == {"food", "food--bread", "drink", "drink--tea"}
    assert ("food--fruit--apple", "food--fruit") in data.constraints.implies


def test_sparse_labels_get_the_same_ancestors():
    dense = read("path-tags.jsonl", **PATHS)
    data = read("path-tags.jsonl", sparse_labels=True, **PATHS)
    assert_array_equal(data.Y.toarray(), dense.Y)
    assert data.constraints == dense.constraints


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["a/other", "b/other", "?"], "/", [{"a", "a/other"}, {"b", "b/other"}, None]),
        (["/a/b/", "a / b", "A/c", ""], "/", [{"a", "a/b"}, {"a", "a/b"}, {"a", "a/c"}, set()]),
        (["a|b;c", "c"], "|", [{"a", "a|b", "c"}, {"c"}]),
        (["a/b, c", "c"], "/", [{"a", "a/b", "c"}, {"c"}]),
        (["Pet Food > Dog & Cat Food"], " > ", [{"Pet Food", "Pet Food > Dog & Cat Food"}]),
        (["1.1", "1.10"], ".", [{"1", "1.1"}, {"1", "1.10"}]),
    ],
)
def test_a_label_is_named_by_its_whole_path(tags, cells, separator, expected):
    assert tag_sets(tags(cells, path_separator=separator)) == expected


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["a/b c/d", "c"], {}, '--tag-separator " "'),
        (["Food, Drink/Tea", "Toys/Cars"], {}, '--tag-separator ","'),
        (["a/b"], {"tag_separator": "/"}, "must differ"),
        (["food/fruit", "food/tea"], {"taxonomy": "parent-children.taxonomy"}, "line 3.*food/tea"),
        (["fruit/apple"], {"taxonomy": "parent-children.taxonomy"}, 'no path "fruit/apple"'),
        (["{'a': 0, 'a/b': 1}"], {}, 'line 2 has "a/b" without its parent "a"'),
    ],
)
def test_doubtful_paths_are_refused(tags, cells, options, cause):
    with pytest.raises(ValueError, match=cause):
        tags(cells, path_separator="/", **options)


def test_paths_that_cannot_be_read_as_tags_name_their_flag(tags):
    with pytest.raises(ValueError, match='--path-separator " > "'):
        tags(["a > b", "a > c", "a"])


def test_a_long_table_of_paths_is_joined_or_refused(write):
    path = write("a.csv", "i,t\np,a/b\np,c/d\nq,a\n")
    options = {"tags": "t", "id": "i", "path_separator": "/"}
    assert tag_sets(read(path, long=True, **options)) == [{"a", "a/b", "c", "c/d"}, {"a"}]
    with pytest.raises(ValueError, match="--long"):
        read(path, **options)


def test_label_columns_named_by_paths_keep_their_own_values(write):
    options = {"labels": "a*", "path_separator": "/"}
    data = read(write("a.csv", "x,a,a/b/c\n1,1,1\n2,1,0\n3,0,0\n"), **options)
    assert (data.label_names, data.constraints) == (["a", "a/b/c"], Constraints([("a/b/c", "a")]))
    with pytest.raises(ValueError, match='line 3 has "a/b" without its parent "a"'):
        read(write("a.csv", "x,a,a/b\n1,1,1\n2,0,1\n"), **options)
    with pytest.raises(ValueError, match="is an ancestor of another"):
        read(write("a.csv", "x,a/b,a/c\n1,1,0\n"), **options)


def test_levels_give_each_row_one_path():
    data = read("level-columns.csv", **LEVELS)
    assert (counts(data), data.feature_names) == ((36, 6, 72, 4), ["a", "b", "c"])
    assert tag_sets(data)[:3] == [
        {"home", "home/kitchen", "home/kitchen/pans"},
        {"home", "home/garden"},
        {"sport"},
    ]
    assert data.constraints.exactly_one == (("home", "sport"),)
    assert set(data.constraints.at_most_one) == {
        ("home/garden", "home/kitchen"),
        ("home/kitchen/knives", "home/kitchen/pans"),
    }


def test_a_frame_of_levels_is_read_as_its_file_is():
    frame = pd.read_csv("level-columns.csv")
    assert_array_equal(read(frame, levels="level*").Y, read("level-columns.csv", **LEVELS).Y)


def test_only_what_lies_below_an_unknown_level_is_unknown(write):
    path = write("a.csv", "x,p,q\n1,a,b\n2,a,?\n3,a,\n4,c,d\n5,,\n")
    nan = np.nan
    expected = [[1, 1, 0, 0], [1, nan, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [nan] * 4]
    assert_array_equal(read(path, levels="p,q").Y, expected)
    assert_array_equal(read(path, levels="p,q", empty_tags="unknown").Y[2], expected[1])
    assert_array_equal(later(path, write("b.csv", "x,p\n1,a\n"), levels="p,q").Y, expected[1:2])


def test_a_slash_in_a_level_starts_no_other(write):
    data = read(write("a.csv", "x,p,q\n1,TV/Video,Cables\n"), levels="p,q")
    assert data.label_names == ["TV/Video", "TV/Video > Cables"]


def test_a_level_below_a_blank_is_refused(write):
    with pytest.raises(ValueError, match='line 3, column "q": "c" has nothing above it in "p"'):
        read(write("a.csv", "x,p,q\n1,a,b\n2,,c\n"), levels="p,q")


def test_an_ontology_names_its_labels():
    data = read("ontology-rows.csv", tags="tags", taxonomy="ontology-records.json")
    assert (counts(data), data.label_names) == ((3, 3, 6, 2), ["animal", "cat", "dog"])


OBO = """format-version: 1.2

[Term]
id: X:1
name: animal

[Term]
id: X:2
name: pet

[Term]
id: X:3
alt_id: X:9
name: cat
is_a: X:1 ! animal
relationship: part_of X:2 {source="a"} ! pet
relationship: eats X:4

[Term]
id: X:4
name: fish
is_a: X:1

[Typedef]
id: part_of
name: cat
is_a: X:4
"""
TAXONOMIES = {
    "lines.txt": "Root animal pet\nanimal cat fish\npet cat\n",
    "pairs.csv": "animal,cat\nanimal,fish\npet,cat\n",
    "child-first.csv": "Child,Parent\ncat,animal\ncat,pet\nfish,animal\npet,\n",
    "parent-first.tsv": "parent_id\tchild_id\nanimal\tcat\npet\tcat\nanimal\tfish\n",
    "children.csv": "parent,children\nanimal,cat|fish\npet,cat\n",
    "database.csv": "id;name;parent_id\n1;animal;0\n2;pet;NULL\n3;cat;1|2\n4;fish;1\n",
    "nested.json": '{"animal": {"cat": {}, "fish": null}, "pet": ["cat"]}',
    "records.json": '[{"name": "cat", "parents": ["animal", "pet"]}, '
    '{"name": "fish", "parents": ["animal"]}]',
    "records.jsonl": '{"child": "cat", "parent": "animal"}\n{"child": "cat", "parent": "pet"}\n'
    '{"child": "fish", "parent": "animal"}\n',
    "tree.json": '{"name": "root", "children": [{"name": "pet", "children": [{"name": "cat"}]}, '
    '{"name": "animal", "children": [{"name": "cat"}, {"name": "fish"}]}]}',
    "terms.obo": OBO,
}


@pytest.mark.parametrize("name", TAXONOMIES)
def test_every_form_of_a_taxonomy_gives_the_same_dag(tags, write, name):
    taxonomy = write(name, TAXONOMIES[name])
    data = tags(["Cat", "pet"], taxonomy=taxonomy)
    assert tag_sets(data) == [{"animal", "cat", "pet"}, {"pet"}]
    assert data.constraints == Constraints([("cat", "animal"), ("cat", "pet")])
    assert tag_sets(tags(["fish"], taxonomy=taxonomy)) == [{"animal", "fish"}]


def test_a_taxonomy_may_be_a_spreadsheet(tags, tmp_path):
    table = pd.DataFrame({"Unique ID": [1, 2], "Parent": [None, 1], "Name": ["animal", "cat"]})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    assert tag_sets(tags(["2"], taxonomy=tmp_path / "a.xlsx")) == [{"animal", "cat"}]


def test_a_taxonomy_of_whole_paths_checks_paths(tags, write):
    options = {"taxonomy": write("t.txt", "# 2024\na, b\na, b > c\nd > c\n"), "tag_separator": "|"}
    assert tag_sets(tags(["a, b > c"], path_separator=" > ", **options)) == [{"a, b", "a, b > c"}]
    with pytest.raises(ValueError, match='no path "d > e"'):
        tags(["d > e"], path_separator=" > ", **options)


def test_nodes_that_share_a_name_stay_apart(tags, write):
    taxonomy = write("t.csv", "id,name,parent\n1,a,\n2,b,\n3,other,1\n4,other,2\n")
    assert tag_sets(tags(["3", "4"], taxonomy=taxonomy)) == [{"a", "other (3)"}, {"b", "other (4)"}]
    assert tags(["b/other"], taxonomy=taxonomy, path_separator="/").label_names == ["b", "b/other"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.txt", "animal dog\n", 'line 2, column "t": the taxonomy has no label "cat"'),
        ("t.txt", "cat animal\nanimal cat\n", "has a cycle"),
        ("t.csv", "cat,animal\ndog,animal\n", "a child and then its parent"),
        ("t.txt", "cat\ndog\n", "gives no label a parent"),
        ("t.txt", "", "gives no label a parent"),
        ("t.json", '{"cat": "animal"}', "the child or the parent"),
        ("t.json", '[["cat", "animal"]]', "unclear which is the parent"),
        ("t.json", '{"implies": [["cat", "animal"]]}', "--constraints"),
        ("t.json", '{"animal": ["cat"', "line 1"),
        ("t.yaml", "animal:\n  - cat\n", "a format that jmlcc does not read"),
    ],
)
def test_a_taxonomy_that_does_not_fit_is_refused(tags, write, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        tags(["cat"], taxonomy=write(name, text))


def test_a_later_file_needs_no_taxonomy_and_its_new_tags_get_ancestors_too(write):
    training = write("a.csv", "x,t\n1,X:3\n")
    rows = write("b.csv", "x,t\n1,X:9\n2,X:4\n3,pet\n")
    data = later(training, rows, tags="t", taxonomy=write("t.obo", OBO))
    assert data.label_names == ["animal", "cat", "pet", "fish"]
    assert data.Y.tolist() == [[1, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 0]]


def test_a_later_path_is_cut_as_in_training(write):
    row = write("b.jsonl", '{"text": "so", "tags": ["Food -- nuts", "drink--tea"]}')
    data = later("path-tags.jsonl", row, **PATHS)
    assert data.label_names[:6] == read("path-tags.jsonl", **PATHS).label_names
    assert tag_sets(data) == [{"food", "food--nuts", "drink", "drink--tea"}]


def test_tags_by_position_get_ancestors_by_name(write):
    path = write("a.csv", "x,t\n1,1\n2,0\n")
    options = {"tags": "t", "label_names": "a/b,c/d", "path_separator": "/"}
    for data in read(path, **options), later(path, path, **options):
        assert tag_sets(data) == [{"c", "c/d"}, {"a", "a/b"}]


def test_leaf_tags_and_rules_give_what_closed_tags_do():
    with open("rules.json") as file:
        rules = Constraints(**json.load(file))
    with pytest.warns(UserWarning, match='Added 2 labels .*: "animal", "vehicle"'):
        data = read("leaf-tags.csv", tags="tags").with_ancestors(rules)
    closed = read("closed-tags.csv", tags="tags")
    assert (data.label_names, data.Y.sum()) == (closed.label_names, 60)
    assert_array_equal(data.Y, closed.Y)


FOOD = {("fruit", "food"), ("apple", "fruit"), ("tea", "drink")}
LEAVES = "x,tags\n1,apple\n2,tea\n"
IDS = "id,name,parent_id\n1,food,{0}\n2,fruit,{1}\n3,apple,2\n5,drink,{0}\n6,tea,5\n"


@pytest.mark.parametrize(
    "taxonomy",
    [
        IDS.format("", "1.0"),
        IDS.format("\\N", "1"),
        IDS.format("0.0", "food"),
        "Level 1,Level 2,Level 3\nfood,fruit,apple\nfood,bread,\ndrink,tea,\n",
    ],
    ids=["pandas", "MySQL", "a parent by name", "levels"],
)
def test_a_taxonomy_as_other_programs_export_it(write, taxonomy):
    data = read(write("a.csv", LEAVES), tags="tags", taxonomy=write("tree.csv", taxonomy))
    assert set(data.constraints.implies) == FOOD


@pytest.mark.parametrize(
    ("taxonomy", "message"),
    [
        (IDS.format("", "7"), '"fruit" has the parent "7", which is no node'),
        ("apple,fruit\ntea,drink\n", "gives none of the labels a parent"),
        ("level1,level2,level3\nfood,,apple\ndrink,tea,\n", '"apple" has a blank above it'),
    ],
)
def test_a_taxonomy_that_would_be_misread_is_refused(write, taxonomy, message):
    with pytest.raises(ValueError, match=message):
        read(write("a.csv", LEAVES), tags="tags", taxonomy=write("tree.csv", taxonomy))


def test_a_question_mark_in_a_path_is_no_label(write):
    with pytest.raises(ValueError, match="partly unknown"):
        read(write("a.csv", "x,tags\n1,food/fruit\n2,food/?\n"), tags="tags", path_separator="/")
