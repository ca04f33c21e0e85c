"""Types, specs, protocols and clocks that every other part shares."""
