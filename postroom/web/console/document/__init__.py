"""The console pages that show one attachment or compare two."""
