"""Bad files get one line that names the cause."""

import numpy as np
import pytest
from scipy import io

from jmlcc.data import read

ARFF = "@relation '-C -1'\n@attribute x numeric\n@attribute y {0,1}\n@data\n"
LAST = {"labels": -1}


def message(path, **options):
    with pytest.raises(ValueError, match=path.name) as refusal:
        read(path, **options)
    assert "\n" not in str(refusal.value)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("bad-surplus-field.csv", {"labels": -3}, "line 4 has 7 fields, but the table has 6"),
        ("bad-label-value.csv", {"labels": -3}, 'line 5, column "calm": 2 is not a label'),
        ("bad-cut-short.arff", {}, "line 13 has 2 values, but there are 6"),
        ("bad-no-labels-named.arff", {}, "--tags COLUMN, or use a Mulan XML file"),
        ("plain.csv", {"labels": -3}, '"s10" is not a number'),
        ("plain.csv", {"labels": "glad"}, 'no column "glad". Its columns are "song"'),
        ("plain.csv", {"labels": 8}, "Cannot take 8 labels"),
        ("absent.csv", {}, "There is no file"),
    ],
)
def test_a_bad_sample_is_refused(inputs, name, options, cause):
    assert cause in message(inputs / name, **options)


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("a.csv", "", LAST, "is empty"),
        ("a.csv", "\n,\n", LAST, "is empty"),
        ("a.csv", "x,y\n", LAST, "no rows"),
        ("a.csv", "x,y\n1,0\n-inf,1\n", LAST, 'line 3, column "x": -inf is infinite'),
        ("a.csv", "x,y\n1,0\nfast,1\n", LAST, '"fast" is not a number. Name the column in'),
        ("a.csv", "x,y\n\x1b[32m1,0\n" + "1,0\n" * 50, LAST, r'"\x1b[32m1" is not a number'),
        ("a.csv", "x,y\n5%,0\n5,1\n", LAST, '"5" is in another unit'),
        ("a.csv", "x,y\n$5,0\n€5,1\n", LAST, "another unit"),
        ("a.csv", "x,y\n1,-1\n2,0\n", LAST, "absent or unknown"),
        ("a.csv", "x,x,y\n1,2,0\n", LAST, 'several columns named "x"'),
        ("a.csv", "x,,y\n1,2,0\n", LAST, '"column 2" has values but no name'),
        ("a.csv", 'x,t\n1,a\n2,"b\n3,c\n', {"tags": "t"}, "line 3"),
        ("a.csv", "x,t\n1,a\n2,5,\n3,b\n", {"tags": "t"}, "line 3 has 3 fields"),
        ("a.csv", "i,x,t\na,1,b\nTotal,1,\n", {"tags": "t", "id": "i"}, "row of totals"),
        ("a.arff", ARFF, {}, "no rows"),
        ("a.arff", ARFF + "1,0,{-2}\n", {}, 'line 5: the weight "-2" is negative'),
        ("a.arff", ARFF + "{0 1}\n{0 inf}\n", {}, 'line 6, column "x": inf is infinite'),
        ("a.arff", ARFF + "{1 2}\n", {}, 'column "y": 2 is not a label'),
        ("a.arff", ARFF + "{2 1}\n", {}, "not between 0 and 1"),
        ("a.arff", ARFF + "{0 1,0 2}\n", {}, "repeated"),
        ("a.arff", ARFF + "{0 1,1 1\n", {}, "cut short"),
        ("a.arff", ARFF.replace("numeric", "{C,G}") + "D,0\n", {}, '"D" is not one of "C", "G"'),
        ("a.arff", ARFF.replace("numeric", "relational"), {}, 'the type "relational"'),
        ("a.arff", ARFF.replace("-1", "9") + "1,0\n", {}, "-C 9, but has 2 attributes"),
        ("a.txt", "1 1000000000 3\n0 0:1\n", {}, "claims 1,000,000,003 columns"),
        ("a.txt", "1000000000 3 3\n0 0:1\n", {}, "claims 1,000,000,000 rows"),
        ("a.txt", "3 2 2\n0 0:1\n", {}, "claims 3 rows, but has 1"),
        ("a.txt", "1 2 2\n0 2:1\n", {}, "line 2: feature 2 is not between 0 and 1"),
        ("a.svm", "0 1000000000:1\n", {}, "feature 1000000000 is not between"),
        ("a.svm", "0 1:1\n0 1:\n", {}, "line 2"),
        ("a.xlsx", "x,y\n1,0\n", LAST, "not a readable spreadsheet"),
        ("a.parquet", "x,y\n1,0\n", LAST, "not a readable Parquet"),
        ("a.mat", "x,y\n1,0\n", {}, "not a readable MATLAB"),
    ],
)
def test_a_bad_file_is_refused(write, name, text, options, cause):
    assert cause in message(write(name, text), **options)


def test_an_xml_file_must_match_its_arff_file(write):
    write("a.xml", '<labels><label name="y"/><label name="z"/></labels>')
    assert 'lacks: "z"' in message(write("a.arff", ARFF + "1,0\n"))


def test_matlab_matrices_of_different_lengths_are_refused(tmp_path):
    io.savemat(tmp_path / "a.mat", {"X": np.ones((5, 2)), "Y": np.ones((4, 3))})
    assert "x is (5, 2), y is (4, 3)" in message(tmp_path / "a.mat")
