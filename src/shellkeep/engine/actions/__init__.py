"""The kinds of action. Each says how it is judged, what its preview shows and how it runs."""
