"""The `eventsourcing` package on file SQLite, with its defaults."""

import time
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from bench.workers.batches import BATCH, TOKEN


class Transcript(Aggregate):
    def __init__(self) -> None:
        self.chars = 0

    @event("TextChunk")
    def add(self, request: int, text: str) -> None:
        self.chars += len(text)


def rates(db: str, batches: str) -> tuple[float, float]:
    """Events appended each second, and events replayed each second by a new application."""
    settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": db}
    events = int(batches) * BATCH
    writer: Application[UUID] = Application(env=settings)
    transcript = Transcript()
    writer.save(transcript)
    began = time.perf_counter()
    for _ in range(int(batches)):
        for _ in range(BATCH):
            transcript.add(1, TOKEN)
        writer.save(transcript)
    append_s = time.perf_counter() - began
    writer.close()

    reader: Application[UUID] = Application(env=settings)
    began = time.perf_counter()
    replayed: Transcript = reader.repository.get(transcript.id)
    replay_s = time.perf_counter() - began
    if replayed.chars != events * len(TOKEN):
        raise SystemExit("eventsourcing did not replay every event")
    return events / append_s, events / replay_s
