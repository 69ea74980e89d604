"""Test episodes go out to other code, and its results come back as records."""
