"""The folder that `lagline record` puts on PYTHONPATH."""
