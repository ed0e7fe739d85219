"""Running a sweep's jobs on the nodes of a Ray cluster."""
