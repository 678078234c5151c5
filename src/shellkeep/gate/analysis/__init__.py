"""Following a parsed command: its variables, its folder and what each word expands to."""
