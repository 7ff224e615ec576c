"""Models that say how likely a text is to be unfit for a family audience."""
