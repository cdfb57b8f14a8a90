"""Writing a file so that a failure leaves an earlier one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """An open draft beside `path`. It takes that place only if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # it may be restricted for a reason
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
