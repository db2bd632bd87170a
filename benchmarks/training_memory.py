"""Memory and round trips over 10,000 training steps. Needs Linux and a running server."""

import os
from pathlib import Path

import opwire as torch

STEPS, WARM_UP = 10_000, 500


def client_rss_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    session = torch.connect()
    data = torch.randn(4096, 16)
    weights = [torch.randn(16, 32, requires_grad=True), torch.randn(32, 1, requires_grad=True)]
    optimizer = torch.optim.Adam(weights)
    samples, extra_waits = [], 0
    for step in range(STEPS):
        before = session.round_trips
        batch = data[step % 4000 : step % 4000 + 64]
        optimizer.param_groups[0]["lr"] = 1e-2 / (1 + step / 100)
        optimizer.zero_grad()
        loss = (((batch @ weights[0]).tanh() @ weights[1] - batch[:, :1].sin()) ** 2).mean()
        loss.backward()
        optimizer.step()
        loss.item()
        extra_waits += (session.round_trips - before - 1) if step else 0
        if step + 1 in (WARM_UP, STEPS):
            memory = session.memory()
            samples.append((client_rss_bytes(), memory.worker_rss_bytes, memory.tensor_bytes))
    for name, early, late in zip(("client RSS", "worker RSS", "tensor bytes"), *samples, strict=True):
        print(f"{name}: {late / early:.4f} times its size at step {WARM_UP}")
    print(f"round trips beyond one for each read, after the first step: {extra_waits}")


if __name__ == "__main__":
    main()
