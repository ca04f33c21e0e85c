"""Recipes: their schema, their loader, the built-in TOML files and the shipped bundles."""
