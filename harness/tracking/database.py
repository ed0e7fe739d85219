"""The home's own MLflow database."""

import sqlite3
from contextlib import closing
from pathlib import Path

from harness.sweep.store import Store

# Relative, for processes that run in the home: an absolute path would have to be escaped for a URI.
URI = "sqlite:///mlruns/mlflow.db"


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
