"""What drives the effects, and whether they can be trusted."""
