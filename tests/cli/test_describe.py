from pathlib import Path


def test_yeast_has_its_published_figures(jmlcc):
    out = jmlcc("describe yeast").out
    assert "2,417 rows, 103 features, 14 labels" in out
    assert "4.237 labels per row" in out
    assert "Distinct label sets: 198," in out


def test_rare_constant_and_unknown_labels_are_pointed_out(jmlcc):
    Path("a.csv").write_text("common,[red]rare,always\n" + "1,0,1\n" * 10 + "0,1,1\n0,?,?\n")
    Path("edges.csv").write_text("0,1\n1,0\n2,1\n")
    out = jmlcc("describe a.csv --labels 3 --edges edges.csv").out
    assert "12 nodes, 0 features, 3 labels, 2 edges" in out
    assert 'fewer than 10 rows: "[red]rare".' in out
    assert 'Constant labels: "always".' in out
    assert "Unknown: 2 label values of 36" in out
    assert "9 isolated nodes" in out
