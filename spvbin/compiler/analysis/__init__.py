"""What is known about a function. Nothing here rewrites it: a pass asks, and does not work legality out for itself."""
