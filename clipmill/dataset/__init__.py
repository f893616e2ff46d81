"""The dataset format, as `docs/format.md` describes it: its files, and reading them."""
