"""The cache of finished tasks: a JSON file for each, named by its key."""

from relin.scoring.tasks import Record, Task
from relin.storage import cache_folder, digest, read_json, write_json


class Finished:
    def __init__(self) -> None:
        self.folder = cache_folder("scores")

    def read(self, task: Task) -> Record | None:
        """The task's record, unless it is absent or is not as it was written."""
        if not task.cacheable:
            return None
        match read_json(self.folder / f"{task.key}.json"):
            case {"record": dict(record), "seal": seal} if seal == digest([task.key, record]):
                return record
        return None

    def write(self, task: Task, record: Record) -> None:
        if task.cacheable:
            entry = {"record": record, "seal": digest([task.key, record])}
            write_json(self.folder / f"{task.key}.json", entry)
