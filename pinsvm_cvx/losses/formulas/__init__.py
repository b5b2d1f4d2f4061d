"""From the text of a formula to a convex function, or to a difference of two."""
