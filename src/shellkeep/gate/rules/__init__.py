"""What each program does. The `.rules` files are the data, and `table.py` describes their format."""
