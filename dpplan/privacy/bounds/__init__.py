"""The bounds to which a server clips each numeric variable, and how it finds them."""
