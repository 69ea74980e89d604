"""Training, evaluation and checkpoints. Nothing here knows one method from another."""

VERSION = 1
"""Part of every key. Raise it when a change to the harness changes results."""
