"""The continual benchmark's own checks."""
