"""Sessions, jobs and terminals, written once over any target."""
