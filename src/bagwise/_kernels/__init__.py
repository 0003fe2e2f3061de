"""Compiled loops. They check nothing: their callers check shapes and indices."""
