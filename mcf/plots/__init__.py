"""Tables in, axes out. matplotlib loads on first use."""
