"""The steps of a build as plain functions. `transforms` wires them into Beam."""
