from pathlib import Path

SOURCE = (Path(__file__).parents[2] / "examples" / "transformer.py").read_text()
STEPS = 40


def losses_of(source):
    example = {"__name__": "transformer"}
    exec(source, example)
    example["torch"].manual_seed(0)
    return example["train"](example["new_model"](), STEPS)


def test_it_learns_with_torchs_losses_bit_for_bit_and_waits_only_to_read_them(session):
    losses, waits = [], []
    for loss in losses_of(SOURCE):
        losses.append(loss.item())
        waits.append(session.round_trips)

    local_source = SOURCE.replace("\nimport opwire as torch\n", "\nimport torch\n")
    assert local_source != SOURCE
    assert losses == [loss.item() for loss in losses_of(local_source)]
    assert losses[-1] < losses[0] / 4
    assert waits == list(range(waits[0], waits[0] + STEPS))
