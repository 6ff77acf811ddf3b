"""What a design leaves undetermined, and the fewest experiments that settle it. Nothing here needs data."""
