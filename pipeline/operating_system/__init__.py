"""Everything that differs between Linux, macOS and Windows. Import the module that you need."""
