"""Bytes, arrays and manifests by digest, over create-only backends. Knows nothing of experiments."""
