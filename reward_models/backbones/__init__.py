"""The frozen networks that turn frames into a reward model's embeddings."""
