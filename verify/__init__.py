"""Audit, reproduce, compare and explain captures. The benchmark's own checks are in `continual`."""
