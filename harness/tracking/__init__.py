"""MLflow, as a view of the stored results. Only `logbook` imports it, and only in a process of its own."""
