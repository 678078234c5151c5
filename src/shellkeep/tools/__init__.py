"""The tools, one module for each family. A docstring here is the description that a model reads."""
