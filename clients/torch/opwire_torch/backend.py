"""`torch.opwire`: what torch asks of a device's module."""

from opwire_torch import connection


def is_available() -> bool:
    return connection.is_open()


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def _is_in_bad_fork() -> bool:
    return False


def manual_seed_all(seed: int) -> None:
    if connection.is_open():
        connection.current().seed(seed)


def synchronize() -> None:
    connection.current().session.synchronize()
