"""Starting, limiting and stopping child processes."""
