"""Unmodified torch programs on the opwire device, against the same on local torch."""

import copy
import time
from collections.abc import Callable

import torch
from bench import Bench
from op_rows import LOCAL
from rounds import OPWIRE, Row, Target, Timer, require, time_against, timer

import opwire_torch

CLIENT = "the client's CPU, an op"
CHAIN_OPS = 1000


def connect(bench: Bench) -> torch.device:
    return opwire_torch.connect(f"127.0.0.1:{bench.port}", token=bench.token)


def client_cost(queue: Callable[[], object]) -> Timer:
    """All of this thread's time, torch's dispatch and the model's own Python included, for each op sent."""

    def run() -> float:
        executor = opwire_torch.session()._executor
        sent, put = [], executor.put_aten
        executor.put_aten = lambda *call: sent.append(None) or put(*call)
        queue()
        del executor.put_aten
        start = time.thread_time()
        queue()
        seconds = time.thread_time() - start
        torch.opwire.synchronize()
        return seconds / len(sent)

    return run


WITHIN_60_MICROSECONDS = Target("the client's µs for a queued op", lambda it: it[CLIENT] * 1e6, "at most", 60)


def queued_op(bench: Bench) -> Row:
    x, y = torch.rand(2, 16, device=connect(bench))

    def chain(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        for _ in range(CHAIN_OPS // 2):
            x = (x + y) * 0.5
        return x

    require(torch.allclose(chain(x, y).cpu(), chain(x.cpu(), y.cpu())), "the chain differs from local torch")
    work = f"{CHAIN_OPS:,} dependent small ops on the torch device"
    return Row(work, {CLIENT: client_cost(lambda: chain(x, y))}, [WITHIN_60_MICROSECONDS])


def resnet(bench: Bench) -> Row:
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    model, image = (
        ResNetForImageClassification(ResNetConfig(num_labels=1000)).eval(),
        torch.randn(1, 3, 224, 224),
    )

    def forward_on(device: torch.device | str) -> Callable[[], torch.Tensor]:
        moved = copy.deepcopy(model).to(device)
        return torch.no_grad()(lambda: moved(image.to(device)).logits)

    remote, local = forward_on(connect(bench)), forward_on(bench.device)
    session = opwire_torch.session()

    def waits_in_a_pass() -> int:
        before = session.round_trips
        remote()
        return session.round_trips - before

    first = waits_in_a_pass()
    require(torch.allclose(remote().cpu(), local().cpu(), 1e-4, 1e-4), "the logits differ from local torch's")
    timers = {OPWIRE: timer(lambda: remote().cpu(), 5), LOCAL: timer(lambda: local().cpu(), 5)}
    return Row(
        "ResNet-50 on the torch device: one image up, a forward pass, and its logits down",
        timers | {CLIENT: client_cost(remote)},
        [time_against(LOCAL, 1.2), WITHIN_60_MICROSECONDS],
        extras=lambda: {
            "round trips in the first pass": first,
            "round trips in a later one": waits_in_a_pass(),
        },
    )
