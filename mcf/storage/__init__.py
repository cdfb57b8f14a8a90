"""Saved models: one zip file of NumPy arrays and JSON, which docs/format.md describes."""

from mcf.storage.files import load, save
