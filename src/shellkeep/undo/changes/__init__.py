"""The record of what each call changed, kept on its target, and the way to take one change back."""
