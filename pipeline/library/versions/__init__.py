"""Finding the other versions of an attachment, and their order."""
