"""From a user's file and words to the columns of a model."""
