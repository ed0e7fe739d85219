"""What a job leaves behind as it goes, so that an interruption loses only the work since."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.files import atomic, read_json, write_json

_SECONDS = "seconds.json"


def seconds_saved(folder: Path) -> float:
    """How much of a job's time its checkpoints stand for."""
    return float(read_json(folder / _SECONDS)) if (folder / _SECONDS).exists() else 0.0


@dataclass(frozen=True)
class Checkpoints:
    folder: Path | None = None  # without one, nothing is kept
    began: float = field(default_factory=time.monotonic)  # when the job would have begun, had it never been stopped
    part: Path = Path()

    @classmethod
    def resume(cls, folder: Path) -> "Checkpoints":
        return cls(folder, time.monotonic() - seconds_saved(folder))

    def of(self, name: str) -> "Checkpoints":
        """Those of one of the job's several models."""
        return replace(self, part=self.part / name)

    @property
    def is_part(self) -> bool:
        return self.part != Path()

    def load(self) -> bytes | None:
        path = self.folder and self.folder / self.part / "state"
        return path.read_bytes() if path and path.exists() else None

    def save(self, state: bytes) -> None:
        if self.folder:
            with atomic(self.folder / self.part / "state") as draft:
                draft.write_bytes(state)
            write_json(self.folder / _SECONDS, time.monotonic() - self.began)
