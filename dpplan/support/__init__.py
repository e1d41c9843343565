"""What every other folder may use: errors, progress, caches, memory and safe writing."""
