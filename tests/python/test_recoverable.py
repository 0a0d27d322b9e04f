"""The library as a script sees it under plain Python."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import npuward


class Crash(Exception):
    pass


def make(width=4):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, width, 2), nn.BatchNorm2d(width), nn.Dropout())
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    return npuward.State(
        model=model, optimizer=optimizer, schedule=torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    )


def train(state, directory, at_step=lambda step: None, accumulation=1):
    """Two epochs of six steps, with the schedule stepped between the loops."""
    seen = []

    @npuward.recoverable(state, checkpoint_dir=directory, checkpoint_every=2)
    def run():
        for epoch in range(2):
            for step in state.steps(6 * (epoch + 1)):
                seen.append(step)
                state.model(torch.rand(3, 2, 4, 4)).square().mean().backward()
                at_step(step)
                if (step + 1) % accumulation == 0:
                    state.optimizer.step()
                    state.optimizer.zero_grad()
            state.schedule.step()
        return seen

    return run()


def crash_at(fatal_step):
    def at_step(step):
        if step == fatal_step:
            raise Crash

    return at_step


def assert_same(one, other):
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)
    assert one.optimizer.param_groups[0]["lr"] == other.optimizer.param_groups[0]["lr"]


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    ("crash", "accumulation", "resumed"), [(3, 1, 2), (7, 1, 6), (9, 1, 8), (5, 3, 3), (7, 4, 4)]
)
def test_a_rerun_continues_exactly(tmp_path, crash, accumulation, resumed):
    whole, continued = make(), make()
    train(whole, tmp_path / "whole", accumulation=accumulation)
    with pytest.raises(Crash):
        train(make(), tmp_path / "cut", crash_at(crash), accumulation)

    assert train(continued, tmp_path / "cut", accumulation=accumulation) == list(range(resumed, 12))
    assert continued.step == 12
    assert_same(continued, whole)


@pytest.mark.parametrize(("style", "resumed"), [("gan", 5), ("slow generator", 3), ("by hand", 3)])
def test_no_checkpoint_falls_where_gradients_are_waiting(tmp_path, style, resumed):
    def attempt(at_step):
        generator, critic = nn.Linear(1, 1), nn.Linear(1, 1)
        optimizers = {"first": torch.optim.SGD(critic.parameters(), 0.1)}
        optimizers["second"] = torch.optim.SGD(generator.parameters(), 0.1)
        state = npuward.State(
            generator=generator, critic=critic, **({} if style == "by hand" else optimizers)
        )

        @npuward.recoverable(state, checkpoint_dir=tmp_path, checkpoint_every=1)
        def run():
            start = state.step
            for step in state.steps(9):
                at_step(step)
                critic(generator(torch.ones(1))).backward()
                if style == "by hand":
                    if step % 3 == 2:
                        generator.bias.data -= generator.bias.grad
                    continue
                optimizers["first"].step()
                if style == "gan" or step % 3 == 2:
                    critic(generator(torch.ones(1))).backward()
                    optimizers["second"].step()
            return start

        return run()

    with pytest.raises(Crash):
        attempt(crash_at(5))
    assert attempt(crash_at(None)) == resumed


def test_a_finished_run_is_loaded_and_not_repeated(tmp_path):
    first, second = make(), make()
    train(first, tmp_path)
    assert train(second, tmp_path) == []
    assert_same(second, first)


def test_sigterm_saves_and_exits(tmp_path):
    def at_step(step):
        if step == 2:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        train(make(), tmp_path, at_step)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert train(make(), tmp_path) == list(range(3, 12))


def test_a_damaged_checkpoint_is_refused(tmp_path):
    state = make()
    train(state, tmp_path)
    bias = state.model[0].bias.detach().numpy().tobytes()
    for path in tmp_path.glob("step-*/*.pt"):
        path.write_bytes(path.read_bytes().replace(bias, bias[::-1]))
    with pytest.raises(npuward.FatalError, match=r"cannot read the checkpoint file .*\.pt"):
        train(make(), tmp_path)


def test_another_models_checkpoint_is_refused(tmp_path):
    train(make(), tmp_path)
    with pytest.raises(
        npuward.FatalError, match=r"0.weight is torch.float32 \[5, 2, 2, 2\], but was saved as"
    ):
        train(make(width=5), tmp_path)
    with pytest.raises(npuward.FatalError, match="has 'optimizer/groups', but this State does not"):
        state = npuward.State(model=make().model)
        npuward.recoverable(state, checkpoint_dir=tmp_path)(lambda: list(state.steps(20)))()


def test_setup_code_cannot_overwrite_restored_weights_unnoticed(tmp_path):
    train(make(), tmp_path)
    state = make()

    @npuward.recoverable(state, checkpoint_dir=tmp_path)
    def run():
        state.model[0].reset_parameters()
        list(state.steps(20))

    with pytest.raises(npuward.FatalError, match="overwritten before the loop"):
        run()


def test_misuse_is_named(tmp_path):
    class Odd(nn.Module):
        def get_extra_state(self):
            return Path()

    with pytest.raises(TypeError, match=r"count \(int\) needs state_dict"):
        npuward.State(count=3)
    with pytest.raises(RuntimeError, match="inside its @npuward"):
        make().steps(3)
    with pytest.raises(AttributeError, match="would not be restored"):
        make().best_loss = 1
    with pytest.raises(ValueError, match="'gloo' or 'hccl'"):
        npuward.recoverable(make(), checkpoint_dir=tmp_path, backend="mpi")
    state = npuward.State(odd=Odd())
    with pytest.raises(TypeError, match="'odd/extra' holds a value of type pathlib"):
        npuward.recoverable(state, checkpoint_dir=tmp_path)(lambda: list(state.steps(1)))()


def test_importing_is_cheap_and_a_child_does_not_take_its_own_socket_for_the_launchers():
    script = """if True:
        import os, socket, sys, npuward
        assert "torch" not in sys.modules
        mine, _ = socket.socketpair()
        os.environ["NPUWARD_RANK_FD"] = str(mine.fileno())
        from npuward._launcher import find_launcher
        assert find_launcher() is None
    """
    environment = {**os.environ, "PYTHONPATH": str(Path(npuward.__file__).parent.parent)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
