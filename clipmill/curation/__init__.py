"""Choosing what goes into a dataset: scenes, scores, filters, duplicates and splits."""
