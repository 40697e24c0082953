import pandas as pd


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
