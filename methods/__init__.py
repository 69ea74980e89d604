"""LDCA, and the place for a new method. The registry imports every file in this folder."""
