"""Claiming a place, and publishing a result there."""

import pytest

import gnnfair
from gnnfair import InputError
from gnnfair.runs.store import claim, claim_file
from tests.helpers import run_cli


def fill(words):
    return lambda folder: (folder / "result").write_text(words)


@pytest.mark.parametrize(("first", "second"), [(claim, claim), (claim_file, claim_file), (claim, claim_file)])
def test_two_claims_never_share_a_place(tmp_path, first, second):
    with first(tmp_path / "out"):
        with pytest.raises(InputError, match="Another process"), second(tmp_path / "out"):
            pass
        assert (tmp_path / "out.partial/lock").exists()
    assert not list(tmp_path.iterdir())


def test_a_file_that_appeared_meanwhile_is_not_lost(tmp_path):
    with claim_file(tmp_path / "out.csv") as place:
        (tmp_path / "out.csv").write_text("theirs")
        with pytest.raises(InputError, match="already exists"):
            place.publish(lambda file: file.write_text("ours"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_failed_write_leaves_what_it_would_replace(tmp_path):
    with claim(tmp_path / "out") as place:
        place.publish(fill("old"))
    with pytest.raises(ZeroDivisionError), claim(tmp_path / "out", replaces=True) as place:
        place.publish(lambda _: 1 / 0)
    assert (tmp_path / "out/result").read_text() == "old"
    with claim(tmp_path / "out", replaces=True) as place:
        place.publish(fill("new"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/result").read_text() == "new"


def test_the_next_claim_mends_what_a_killed_one_left(tmp_path):
    for name in ("staged", "replaced"):  # as between the two renames
        (tmp_path / "out.partial" / name).mkdir(parents=True)
        fill(name)(tmp_path / "out.partial" / name)
    with pytest.raises(InputError, match="already exists"), claim(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/result").read_text() == "replaced"


def test_only_a_job_that_resumes_takes_a_checkpoints_place(clicks, tmp_path, capsys):
    run = gnnfair.train(clicks, model="dt", out=tmp_path / "run")
    with claim(tmp_path / "out", resumes=True) as place:
        place.checkpoint.write_text("hours of work")
    assert run_cli("postprocess", run.directory, "--out", tmp_path / "out") == 2
    assert "interrupted run is waiting" in capsys.readouterr().err
    assert place.checkpoint.read_text() == "hours of work"
