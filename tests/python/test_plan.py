"""The choice of where state comes from. Lineages are spelt out, and equal ones mark replicas."""

from dataclasses import replace

import pytest

from npuward._evidence import Offer
from npuward._plan import can_hand_over, plan_restore, plan_save
from npuward._record import Header

CHECKPOINT = {"step-10": {"step": 10, "worldSize": 3, "replicated": ["weights", "schedule"], "sharded": []}}


def lineages(rank, step, shard):
    return {"weights": f"w{shard}@{step}", "schedule": f"s@{step}", "buffers": f"b{rank}@{step}"}


def preview(rank, step, shard="", world=3, generation=1, late=()):
    """Buffers change in the forward pass; the weights and the schedule after it."""
    lineage = {**lineages(rank, step, shard), "buffers": f"b{rank}@{step + 1}"}
    return Header(rank, world, generation, step, 1, lineage, ["weights"], step > 0, ["schedule", *late])


def commit(rank, step, shard="", world=3, generation=1):
    before = preview(rank, step - 1, shard).lineage
    lineage = lineages(rank, step, shard)
    return Header(
        rank, world, generation, step, 0, lineage, ["weights"], True, ["schedule"], [step - 1, 1], before
    )


def survivor(held, *others, member=None, digest=None):
    return Offer(
        held.rank if member is None else member,
        [held, *others],
        held,
        {"weights": digest or held.lineage["weights"]},
        [[held.rank, held.world]],
        False,
        CHECKPOINT,
    )


def replacement(member, *headers):
    return Offer(member, list(headers), checkpoints=CHECKPOINT)


def outcome(offers, committed=10):
    [result] = {(share.source, share.step) for share in plan_restore(offers, committed)}
    return result


def sources(offers, member):
    [own] = [a for a in plan_restore(offers, 10)[member].assemblies if a.member == member]
    return own.sources


def test_only_the_replacement_is_sent_anything():
    offers = [replacement(0, commit(0, 15)), survivor(commit(1, 15)), survivor(commit(2, 15))]
    assert outcome(offers) == ("memory", 15)
    assert sources(offers, 0)["weights"].member in (1, 2)
    assert sources(offers, 0)["buffers"].key == commit(0, 15).key
    assert {source.member for source in sources(offers, 1).values()} == {1}


def test_a_lost_nodes_record_comes_from_its_guardian():
    offers = [replacement(0), survivor(commit(1, 15), commit(0, 15)), survivor(commit(2, 15))]
    assert outcome(offers) == ("memory", 15)
    assert sources(offers, 0)["buffers"].member == 1


def test_ranks_that_missed_the_commit_keep_their_own_buffers():
    offers = [
        replacement(0, preview(0, 15)),
        survivor(commit(1, 15), preview(1, 15)),
        survivor(commit(2, 16)),
    ]
    assert outcome(offers) == ("memory", 16)
    for rank in (0, 1):
        assert sources(offers, rank)["buffers"].key == preview(rank, 15).key
        assert sources(offers, rank)["schedule"].key == commit(2, 16).key
        assert sources(offers, rank)["weights"].member == 2


def test_a_survivor_steps_back_when_the_later_step_cannot_be_shown():
    lost = replacement(0, commit(0, 15), preview(0, 15, late=["buffers"]))
    offers = [lost, survivor(commit(1, 15), preview(1, 15)), survivor(commit(2, 16), commit(2, 15))]
    assert outcome(offers) == ("memory", 15)
    assert sources(offers, 2)["weights"].member == 1


@pytest.mark.parametrize(
    "records",
    [
        pytest.param([], id="no record"),
        pytest.param([commit(0, 14)], id="an older step"),
        pytest.param([commit(0, 15, generation=2)], id="another timeline"),
        pytest.param([preview(0, 14, generation=2)], id="another attempt at the step"),
        pytest.param([replace(preview(0, 14), serial=2)], id="another backward pass"),
        pytest.param([replace(preview(0, 14), proven=False)], id="no whole step seen"),
        pytest.param([preview(0, 14, late=["buffers"])], id="own state that changes late"),
        pytest.param([commit(0, 15, shard="own")], id="a shard"),
        pytest.param([preview(0, 14, shard="own")], id="a shard, in the lost step"),
    ],
)
def test_doubt_means_the_checkpoint(records):
    offers = [replacement(0, *records), survivor(commit(1, 15)), survivor(commit(2, 15))]
    assert outcome(offers) == ("checkpoint", 10)
    assert "rank 0" in plan_restore(offers, 10)[0].note


def test_replicas_that_turn_out_to_differ_are_not_copied():
    offers = [replacement(0, commit(0, 15)), survivor(commit(1, 15)), survivor(commit(2, 15), digest="odd")]
    assert outcome(offers) == ("checkpoint", 10)


def test_a_shard_comes_from_its_own_replica():
    held = [commit(rank, 15, shard=str(rank % 2), world=4) for rank in range(4)]
    offers = [survivor(held[0]), replacement(1, held[1]), survivor(held[2]), survivor(held[3])]
    assert sources(offers, 1)["weights"].member == 3
    assert can_hand_over(list(map(survivor, held)), [0, 1])
    assert not can_hand_over(list(map(survivor, held)), [1, 3])
    assert not can_hand_over(list(map(survivor, held)), [0, 1, 2, 3])


def test_memory_older_than_the_checkpoint_is_not_used():
    assert outcome([survivor(commit(rank, 9)) for rank in range(3)]) == ("checkpoint", 10)


def test_training_never_resumes_before_the_committed_step():
    assert outcome([replacement(rank) for rank in range(3)], committed=20) == ("fatal", 0)
    assert outcome([replacement(0), replacement(1), Offer(2)], committed=None) == ("fatal", 0)


def test_only_untouched_objects_start_fresh():
    assert outcome([Offer(0), Offer(1)], committed=None) == ("fresh", 0)
    assert outcome([Offer(0), Offer(1, pristine=False)], committed=None) == ("restart", 0)


def test_a_shrink_renumbers_survivors_and_needs_replicas():
    def offers(lost):
        return [survivor(commit(1, 15), lost, member=0), survivor(commit(2, 15), member=1)]

    assert [(s.source, s.slot) for s in plan_restore(offers(commit(0, 15)), 10)] == [
        ("memory", 1),
        ("memory", 2),
    ]
    assert outcome(offers(commit(0, 15, shard="own")))[0] != "memory"


@pytest.mark.parametrize(("ranks_on_node", "guardians"), [(2, [2, 3, 0, 1]), (4, [1, 2, 3, 0])])
def test_a_guardian_is_on_another_node_if_there_is_one(ranks_on_node, guardians):
    offers = [Offer(rank, guard={"rank": rank}, ranks_on_node=ranks_on_node) for rank in range(4)]
    assert [share.guardian["rank"] for share in plan_restore(offers, None)] == guardians


def test_a_grown_job_has_newcomers():
    shares = plan_restore([*(survivor(commit(rank, 15)) for rank in range(3)), replacement(3)], 10)
    assert [share.newcomer for share in shares] == [False, False, False, True]
    assert shares[3].replicated == ["weights", "schedule"]


def test_survivors_save_for_the_dead_and_write_replicas_once_per_directory():
    offers = [survivor(commit(1, 15), commit(0, 15)), survivor(commit(2, 15))]
    chores = plan_save(offers)
    assert [a.header.rank for a in chores[0].assemblies if a.member == 1] == [0, 1]
    assert sorted(chore.writes for chore in chores) == [[], ["weights"]]
    assert [chore.commits for chore in chores] == [True, False]

    offers[1].directory = "a local disk"
    assert [(chore.writes, chore.commits) for chore in plan_save(offers)] == [(["weights"], True)] * 2


def test_survivors_refuse_to_save_without_a_dead_ranks_shard():
    offers = [survivor(commit(1, 15), commit(0, 15, shard="own")), survivor(commit(2, 15))]
    assert plan_save(offers)[1].refusal == "no survivor holds weights of rank 0 at step 15"
