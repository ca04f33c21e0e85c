"""What a person sees: terminal progress and the HTML report."""
