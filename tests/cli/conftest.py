from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from jmlcc.cli import main


@pytest.fixture
def jmlcc(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder and an 80-column terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def songs(tmp_path):
    """Sixty songs whose moods follow from tempo and key, saved with columns and with tags."""
    random = np.random.default_rng(0)
    tempo = random.choice([60, 140], 60) + random.integers(9, size=60)
    frame = pd.DataFrame({"song": [f"s{row}" for row in range(60)], "tempo": tempo})
    frame["key"] = random.choice(["major", "minor"], 60)
    moods = pd.DataFrame({"calm": tempo < 100, "sad": frame["key"] == "minor"}).astype(int)
    tags = ["|".join(moods.columns[row == 1]) for row in moods.to_numpy()]
    frame.assign(moods=tags).to_csv(tmp_path / "tags.csv", index=False)
    frame.join(moods).to_csv(tmp_path / "songs.csv", index=False)
    ring = "".join(f"s{row},s{(row + 1) % 60},{1 + row % 3}\n" for row in range(60))
    (tmp_path / "edges.csv").write_text("source,target,plays\n" + ring)
    return frame.join(moods)
