"""The home's own MLflow database."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from harness.sweep.records import Sweep
from harness.sweep.store import Store

# Relative, for processes that run in the home: an absolute path would have to be escaped for a URI.
URI = "sqlite:///mlruns/mlflow.db"
RUN_STATUS = {"running": "RUNNING", "interrupted": "KILLED", "finished": "FINISHED", "failed": "FAILED"}


def database(store: Store) -> Path:
    return store.root / "mlflow.db"


def artifact_root(store: Store) -> str:
    return (store.root / "artifacts").as_uri()


def relocate(store: Store) -> None:
    """MLflow stores absolute locations, and has no API to change them after the home is moved or copied."""
    current = artifact_root(store)
    with closing(sqlite3.connect(database(store), timeout=20)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE '%/mlruns/artifacts'"
        for (old,) in connection.execute(query).fetchall():
            if old == current:
                continue
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": current},
                )


def artifact_folders(store: Store) -> dict[str, list[Path]]:
    """Those of each trial's runs."""
    folders: dict[str, list[Path]] = {}
    if database(store).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(database(store), timeout=20)) as connection:
            for trial, run in connection.execute("SELECT value, run_uuid FROM tags WHERE key = 'harness.run'"):
                folders.setdefault(trial, []).append(store.root / "artifacts" / run / "artifacts")
    return folders


def end_running(store: Store, sweep: Sweep) -> None:
    """For when there is no time left to import MLflow: no run may be left as running. The next update completes "
    "them."""
    if not database(store).exists():
        return
    own = "SELECT run_uuid FROM tags WHERE key = 'harness.sweep' AND value = ?"
    with suppress(sqlite3.Error), closing(sqlite3.connect(database(store), timeout=0.3)) as connection:
        parent = "SELECT run_uuid FROM tags WHERE key = 'harness.run' AND value = ?"
        connection.execute(
            f"UPDATE runs SET status = CASE WHEN run_uuid IN ({parent}) THEN ? ELSE 'KILLED' END, end_time = ? "
            f"WHERE status = 'RUNNING' AND run_uuid IN ({own})",
            (sweep.name, RUN_STATUS[sweep.state], int(sweep.touched * 1000), identity(sweep)),
        )
        connection.commit()


def identity(sweep: Sweep) -> str:
    """With its time of creation, since a shared server may hold the same sweep from another home."""
    return f"{sweep.name} {sweep.created:.3f}"
