"""The rules that recognise secrets. Other packages use them through `shellkeep.output.redact`."""
