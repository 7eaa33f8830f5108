"""Thin commands over `sealrun.api`, their terminal output, and the HTML report."""
