"""The record of what was asked, allowed and done."""
