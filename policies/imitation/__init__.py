"""Behaviour cloning with VLASH's offsets, for pretraining and fine-tuning."""
