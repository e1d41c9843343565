"""What surrounds the pages: the server's life, and each visit's arrival and saving."""
