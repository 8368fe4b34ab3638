"""Real clients and daemons under faults, and a checker of what they record. See docs/testing.md."""
