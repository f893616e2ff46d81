"""A dataset as one HTML page: survey its tables, choose clips, make previews, and lay them out."""
