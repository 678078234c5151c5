"""The pipeline's steps around a change: saving, trusting and recording it. None of this is loaded for a read."""
