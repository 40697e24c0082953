"""A command replaces its own earlier results, anything else only by force, and never an input."""

from pathlib import Path

import pytest

from jmlcc import BinaryRelevance, load

DATA = "songs.csv --labels -2 --id song"
COMMANDS = {
    "fit": f"fit {DATA} --method br --calibrate 0.3 --out",
    "evaluate": f"evaluate {DATA} --methods br --folds 2 --json",
    "predict": "predict model tags.csv --out",
    "explain": "explain model tags.csv --out",
    "audit": f"audit {DATA} --method br --penalty 1 --folds 2 --out",
}


@pytest.fixture
def model(jmlcc, songs):
    jmlcc(f"{COMMANDS['fit']} model")


@pytest.mark.parametrize("name", COMMANDS)
def test_only_its_own_result_is_replaced_without_force(name, jmlcc, songs, model):
    for each, command in COMMANDS.items():
        jmlcc(f"{command} {each}.csv")
    songs.to_csv("other.csv")
    Path("notes.csv").write_bytes(b"\xff\x00 not text")
    Path("settings.csv").write_text('{"data": 1, "results": 2}')
    BinaryRelevance().fit(songs[["tempo"]], songs[["calm"]]).save("python.csv")
    Path("edited.csv").write_text(Path("predict.csv").read_text().replace("\n", ",mine\n"))
    Path("merged.csv").write_text("song,tempo,calm,P(calm)\ns1,60,1,0.9\n")
    Path("marks.csv").write_text("student,name,score(maths),score(art)\n1,Ann,90,80\n")
    Path("tennis.csv").write_text('{"sets": 3, "ranking": 12}')
    others = {"other", "notes", "settings", "python", "edited", "merged", "marks", "tennis"}
    for stem in {*COMMANDS, *others} - {name}:
        path = Path(f"{stem}.csv")
        before = path.read_bytes()
        assert "pass --force" in jmlcc(f"{COMMANDS[name]} {path}", status=1).err
        assert path.read_bytes() == before

    Path("empty.csv").touch()
    for target in f"{name}.csv", "empty.csv", "other.csv --force", "other.csv":
        jmlcc(f"{COMMANDS[name]} {target}")
    assert Path("other.csv").read_bytes()[:4] == Path(f"{name}.csv").read_bytes()[:4]

    own = Path(f"{name}.csv")
    before = own.read_bytes()
    own.chmod(0o444)
    assert "write-protected" in jmlcc(f"{COMMANDS[name]} {own} --force", status=1).err
    assert own.read_bytes() == before


def test_a_result_that_was_since_corrected_or_updated_is_not_replaced(jmlcc, songs, model):
    jmlcc(f"{COMMANDS['predict']} out.csv")
    Path("out.csv").write_text(Path("out.csv").read_text().replace("s1,", "s1 (checked),"))
    assert "has changed since" in jmlcc(f"{COMMANDS['predict']} out.csv", status=1).err
    load("model").partial_fit(songs[["tempo", "key"]], songs[["calm", "sad"]]).save("model")
    assert "has changed since" in jmlcc(f"{COMMANDS['fit']} model", status=1).err


def test_a_result_is_written_even_where_it_cannot_be_recorded(jmlcc, model, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: Path("songs.csv"))
    assert "Wrote 60 predictions" in jmlcc(f"{COMMANDS['predict']} out.csv").err
    assert "pass --force" in jmlcc(f"{COMMANDS['predict']} out.csv", status=1).err


@pytest.mark.parametrize("flags", ["--label-sets 2", "--coverage 0.8", "--abstain-below 0.5"])
@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_every_kind_of_table_of_predictions_is_known_again(flags, suffix, jmlcc, model):
    jmlcc(f"{COMMANDS['predict']} out.{suffix} {flags}")
    assert "Wrote 60 predictions" in jmlcc(f"{COMMANDS['predict']} out.{suffix}").err


@pytest.mark.parametrize("labels", ["--tags moods", "--labels key --classes key --ignore moods"])
def test_predictions_of_tags_and_of_classes_are_known_again(labels, jmlcc, songs):
    jmlcc(f"fit tags.csv {labels} --id song --method br --out model")
    for _ in range(2):
        assert "Wrote 60 predictions" in jmlcc(f"{COMMANDS['predict']} out.csv").err


def test_not_even_force_replaces_an_input(jmlcc, model, monkeypatch):
    Path("link.csv").symlink_to("songs.csv")
    Path("z.xml").write_text('<labels><label name="y"/></labels>')
    for name in "z.arff", "z-train.arff":
        Path(name).write_text("@relation z\n@attribute x real\n@attribute y {0,1}\n@data\n1,1\n0,0")
    Path("sets/emotions").mkdir(parents=True)
    Path("sets/emotions/emotions.xml").write_text("<labels/>")
    monkeypatch.setenv("JMLCC_DATA", "sets")
    for command in [
        f"{COMMANDS['fit']} songs.csv",
        f"{COMMANDS['fit']} link.csv",
        f"{COMMANDS['evaluate']} edges.csv --edges edges.csv",
        f"{COMMANDS['evaluate']} tags.csv --test tags.csv",
        f"{COMMANDS['predict']} tags.csv",
        f"{COMMANDS['explain']} model",
        "fit z.arff --out z.xml",
        "fit z-train.arff --out z.xml",
        "fit emotions --out sets/emotions/emotions.xml",
    ]:
        assert "is also an input" in jmlcc(f"{command} --force", status=1).err


def test_a_picture_of_ones_own_stops_the_command_before_its_work(jmlcc, model):
    command = "explain model tags.csv --rows s1 --plots pictures"
    picture = Path("pictures/explanation-1.png")
    jmlcc(command)
    jmlcc(command)
    picture.write_bytes(mine := picture.read_bytes().replace(b"jmlcc explain", b"another tool "))
    refused = jmlcc(command, status=1)
    assert (refused.out, "--force" in refused.err, picture.read_bytes()) == ("", True, mine)
    jmlcc(f"{command} --force")
    assert picture.read_bytes() != mine
