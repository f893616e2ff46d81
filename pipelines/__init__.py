"""Entry points: each parses its flags, then runs a graph or a library call."""
