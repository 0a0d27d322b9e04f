"""Checkpoints are whole or absent, and only the newest generation commits them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from npuward._directory import Directory
from npuward._errors import FatalError, GroupError


def write(directory, step):
    with directory.create(step, "data") as file:
        file.write(b"data")


def save(directory, step):
    write(directory, step)
    directory.commit(step, {})


def steps(directory):
    return [manifest["step"] for manifest in directory.checkpoints().values()]


def test_the_previous_checkpoint_stays_until_the_next_is_complete(tmp_path):
    directory = Directory(tmp_path, "job", 1)
    save(directory, 10)
    write(directory, 20)
    assert steps(directory) == [10]
    directory.commit(20, {})
    assert steps(directory) == [10, 20]
    directory.keep_only(20)
    assert steps(directory) == [20]


@pytest.mark.parametrize(("job", "generation", "error"), [("job", 3, GroupError), ("other", 1, FatalError)])
def test_a_superseded_writer_can_change_nothing(tmp_path, job, generation, error):
    stale = Directory(tmp_path, "job", 2)
    save(stale, 10)
    write(stale, 30)

    current = Directory(tmp_path, job, generation)
    save(current, 20)

    for attempt in (
        lambda: stale.commit(30, {}),
        lambda: write(stale, 40),
        lambda: stale.keep_only(10),
        lambda: Directory(tmp_path, "job", 2),
        lambda: stale.commit(50, {}),
    ):
        with pytest.raises(error, match="taken over"):
            attempt()
    save(current, 25)
    assert steps(current) == [10, 20, 25]
    assert len(list(tmp_path.rglob("data"))) == 3


def test_ranks_that_claim_at_once_share_one_desk(tmp_path):
    for generation in range(1, 20):
        with ThreadPoolExecutor(8) as pool:
            claims = [pool.submit(Directory, tmp_path, "job", generation) for _ in range(8)]
        assert len({claim.result().identity for claim in claims}) == 1
    assert len(list((tmp_path / ".writers").iterdir())) == 1


def test_another_job_does_not_start_from_step_zero_of_this_one(tmp_path):
    save(Directory(tmp_path, "job", 1), 0)
    assert steps(Directory(tmp_path, "job", 2)) == [0]
    assert steps(Directory(tmp_path, "other", 1)) == []


def test_the_users_own_files_are_left_alone(tmp_path):
    (tmp_path / "step-5").mkdir()
    (tmp_path / "step-5.pt").touch()
    directory = Directory(tmp_path, "job", 1)
    save(directory, 10)
    directory.keep_only(10)
    assert steps(directory) == [10]
    assert len(list(tmp_path.glob("step-5*"))) == 2


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "has format 2"), ("{", "cannot read")])
def test_an_unreadable_checkpoint_is_not_taken_for_none(tmp_path, text, message):
    directory = Directory(tmp_path, "job", 1)
    save(directory, 10)
    next(tmp_path.glob("step-*/manifest.json")).write_text(text)
    with pytest.raises(FatalError, match=message):
        directory.checkpoints()


def test_a_checkpoint_that_a_peer_removes_while_we_list_them_is_no_error(tmp_path, monkeypatch):
    directory = Directory(tmp_path, "job", 1)
    save(directory, 10)
    save(directory, 20)
    listed = directory._complete()
    directory.keep_only(20)
    monkeypatch.setattr(directory, "_complete", lambda: listed)
    assert steps(directory) == [20]
