"""Fill a folder that users may also keep files in, such as a site with its CNAME."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from relin import outputs
from relin.storage import read_json

RECORD = ".relin-files.json"


def refill(folder: Path, files: Mapping[str, bytes], record_name: str = RECORD) -> None:
    """Write these files. Remove those of the last time that are not among them, and no other."""
    recorded = read_json(folder / record_name)
    before = recorded if isinstance(recorded, dict) else {}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        outputs.write(folder / name, content)
    for name, checksum in before.items():
        path = folder / name
        is_stale = name not in files and path.resolve().is_relative_to(folder.resolve())
        if is_stale and path.is_file() and _checksum(path.read_bytes()) == checksum:
            path.unlink()
    record = {name: _checksum(content) for name, content in files.items()}
    outputs.write(folder / record_name, json.dumps(record, indent=0).encode())


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
