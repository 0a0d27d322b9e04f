"""SIGKILL to the controller, or to an agent, in each stage of each strategy."""

import pytest

from chaos import PLAIN, PYTORCH, STAND_IN, Cluster, needs_chaos
from stages import PLAIN_GRACE_EXIT, STRATEGIES

pytestmark = needs_chaos

CHEAP = {name: (strategy, STAND_IN) for name, strategy in STRATEGIES.items()}
CHEAP["graceExit without the library"] = (PLAIN_GRACE_EXIT, PLAIN)
MOVING = {name: CHEAP[name] for name in ("graceExit", "hotSwitch", "recover")}
REAL = {f"{name} on PyTorch": (strategy, PYTORCH) for name, strategy in STRATEGIES.items()}


def cases(jobs, *more, marks=()):
    return [pytest.param(*job, *more, id=", ".join([name, *more]), marks=marks) for name, job in jobs.items()]


def assert_as_if_undisturbed(round, job, command):
    strategy = round.strategy
    [incident] = round.incidents(job)
    assert (incident["strategy"], incident["outcome"]) == (strategy.name, "recovered")
    assert (strategy.code or "SIGKILL") in incident["cause"]
    assert job["retriesUsed"] - round.before["retriesUsed"] == (0 if strategy.code else 1)
    if strategy.name != "forceExit" and command != PLAIN:
        # A rank whose memory is given up may have finished a step that its interrupted peer has not.
        assert incident["stepsLost"] <= (0 if strategy.name in ("graceExit", "hotSwitch", "exit") else 1)
    if strategy.keeps_survivors:
        assert incident["stateSource"] == "memory"
        assert round.survivor["ranks"] in [pod["ranks"] for pod in job["pods"]]


@pytest.mark.parametrize(("strategy", "command"), cases(CHEAP) + cases(REAL, marks=pytest.mark.full))
def test_the_controller_dies_in_every_stage(tmp_path, strategy, command):
    with Cluster(tmp_path, strategy.nodes) as cluster:
        cluster.train(command, strategy.labels, strategy.annotations)
        round = strategy.round(cluster, strategy)
        round.kill_controller_in_every_stage()
        assert_as_if_undisturbed(round, round.conclude(), command)


@pytest.mark.parametrize(
    ("strategy", "command", "whose"),
    cases(CHEAP, "survivor")
    + cases(CHEAP, "faulty", marks=pytest.mark.full)
    + cases(MOVING, "spare", marks=pytest.mark.full)
    + cases(REAL, "survivor", marks=pytest.mark.full),
)
def test_an_agent_dies_in_each_stage(tmp_path, strategy, command, whose):
    with Cluster(tmp_path, strategy.nodes) as cluster:
        cluster.train(command, strategy.labels, strategy.annotations)
        for stage in strategy.held_stages:
            print("in the stage", stage)
            round = strategy.round(cluster, strategy)
            round.kill_agent_in(stage, round.spares[0] if whose == "spare" else getattr(round, whose)["node"])
            job = round.conclude()
            if (strategy.name, whose, stage) == ("recover-in-place", "faulty", "detect"):
                # An agent and its rank that die together cannot be told from a lost node.
                [incident] = round.incidents(job)
                assert "is lost" in incident["cause"] and not incident["charged"]
            else:
                assert_as_if_undisturbed(round, job, command)
