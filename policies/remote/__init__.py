"""Base policies that openpi's and GR00T's own servers run. docs/policy-servers.md has the recipes."""
