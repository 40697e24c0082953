import shutil
from pathlib import Path

import numpy as np
import pandas as pd

INPUTS = Path(__file__).parent / "inputs"


def test_it_shows_the_wrong_label_with_its_id_and_text(jmlcc, tmp_path):
    rows = [
        (f"n{k}", f"the {'cat' if k % 2 else 'dog'} number{k}", "cat" if k % 2 else "dog")
        for k in range(80)
    ]
    rows[7] = "=n7", "=the cat [bold]sat\x1b", "dog"
    pd.DataFrame(rows, columns=["name", "note", "kinds"]).to_csv(
        tmp_path / "notes.csv", index=False
    )
    line = "audit notes.csv --tags kinds --id name --text note --method br --out wrong.csv"
    shown = jmlcc(f"{line} --top 2").out
    assert shown.count("=n7") == shown.count("=the cat [bold]sat") == 2
    assert "of the 160 known labels are wrong" in shown
    assert "\x1b" not in shown

    jmlcc(line)
    table = pd.read_csv(tmp_path / "wrong.csv")
    assert list(table) == ["row", "label", "given", "probability", "text"]
    assert len(table) == 160
    assert set(table["row"][:2]) == {"'=n7"}
    assert table["text"][0].startswith("'=the cat")
    assert "also an input" in jmlcc(line.replace("wrong.csv", "notes.csv"), status=1).err


def test_a_graph_is_audited_by_the_collective_method(jmlcc, songs):
    assert "60 nodes" in jmlcc("audit tags.csv --tags moods --id song --edges edges.csv").out


def test_a_hierarchy_from_a_file_is_audited(jmlcc):
    shutil.copy(INPUTS / "audit-tree.arff", ".")
    assert "About 0 of the 120 known labels" in jmlcc("audit audit-tree.arff").out


def test_a_wrong_class_is_listed_first(jmlcc):
    rows = "".join(f"{row % 3 * 5 + row / 90},{'abc'[row % 3]}\n" for row in range(90))
    header = "@relation 'r: -C -1'\n@attribute x numeric\n@attribute kind {a,b,c}\n@data\n"
    Path("kinds.arff").write_text(header + rows + "0.5,c\n")
    jmlcc("audit kinds.arff --top 2 --out wrong.csv")
    table = pd.read_csv("wrong.csv")
    assert set(zip(table.row, table.label, strict=True)) == {(90, "kind=a"), (90, "kind=c")}


def test_a_row_that_breaks_a_rule_is_listed_first_by_its_id(jmlcc, songs):
    songs["sad"] &= songs["calm"]
    row = songs.index[songs["sad"] == 1][-1]
    songs.loc[row, "calm"] = 0
    songs.to_csv("songs.csv", index=False)
    Path("rules.json").write_text('{"implies": [["sad", "calm"]]}')
    out = jmlcc("audit songs.csv --labels -2 --id song --constraints rules.json --out a.csv").out
    assert "A rule is broken in 1 row" in out
    assert pd.read_csv("a.csv").iloc[:2, :2].to_numpy().tolist() == [
        [f"s{row}", "calm"],
        [f"s{row}", "sad"],
    ]
    assert np.flatnonzero(pd.read_csv("a.csv")["breaks_rule"]).tolist() == [0, 1]


def test_swapped_tags_are_found_and_rare_ones_left_in_peace(jmlcc):
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
    flags = "--id id --text text --tags tags"
    assert "About 0 of the 600" in jmlcc(f"audit rare-tags.csv {flags}").out
    jmlcc(f"audit swapped-tags.csv {flags} --out wrong.csv")
    table = pd.read_csv("wrong.csv")
    assert sorted(table["row"][:8]) == sorted(2 * ["t10", "t40", "t70", "t100"])
    assert table["probability"][:8].sum() > 3
    assert table["probability"][8:].sum() < 1
