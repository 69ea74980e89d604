"""The stored result of each cell, and statistics on it."""
