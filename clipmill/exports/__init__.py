"""A dataset in another program's layout. A layout only describes files; `writing` brings a folder up to date."""
