"""Latents and embeddings. `spec` describes the models without torch; `clips` and `captions` run them."""

from clipmill.latents.spec import normalise

__all__ = ["normalise"]
