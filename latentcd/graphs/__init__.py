"""Order, tiers and path sums of directed graphs held as matrices."""
