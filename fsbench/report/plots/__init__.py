"""Plots of a grid. Each is described first, and drawn only if the report has room for it."""
