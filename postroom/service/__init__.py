"""Runs `postroom serve` from login on, through systemd, launchd or the Task Scheduler. Start with `control`."""
