"""Latents and embeddings. `spec` describes the models without torch; `clips` and `captions` run them."""
