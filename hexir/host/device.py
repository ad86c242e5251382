"""The devices of this machine."""

from dataclasses import dataclass

from hexir.host.library import DeviceInfo, runtime, text

_MOST_DEVICES = 128


@dataclass(frozen=True, kw_only=True)
class Device:
    name: str
    """`cpu`, `cuda:0`; or `cuda` for a driver that offers no device."""
    problem: str | None
    """Why it cannot be used."""
    model: str
    type: str
    """`cpu`, `discrete`, `integrated` or `virtual`."""
    chip: str
    features: tuple[str, ...]
    total_bytes: int
    free_bytes: int
    max_buffer_bytes: int
    max_threads: int
    max_shared_bytes: int
    max_grid: tuple[int, ...]
    max_texture_size: int

    @property
    def available(self) -> bool:
        return self.problem is None


def devices() -> list[Device]:
    """Every device that was found, and each driver that has none, with the reason."""
    found = (DeviceInfo * _MOST_DEVICES)()
    count = runtime().hexir_list_devices(found, len(found))
    return [
        Device(
            name=text(info.name),
            problem=text(info.problem) or None,
            model=text(info.model),
            type=text(info.type),
            chip=text(info.chip),
            features=tuple(text(info.features).split()),
            total_bytes=info.total_bytes,
            free_bytes=info.free_bytes,
            max_buffer_bytes=info.max_buffer_bytes,
            max_threads=info.max_threads,
            max_shared_bytes=info.max_shared_bytes,
            max_grid=tuple(info.max_grid),
            max_texture_size=info.max_texture_size,
        )
        for info in found[:count]
    ]
