"""What one validation server does, and the plans that are made for it."""
