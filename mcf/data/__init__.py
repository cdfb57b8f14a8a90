"""From the caller's frame to validated arrays."""
