"""Sequence nets. This package, and all that it imports, needs only torch, numpy and pyarrow."""
