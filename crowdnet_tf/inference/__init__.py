"""From pixels to people: counting, sources, drawing and evaluation."""
