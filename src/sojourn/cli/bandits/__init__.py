"""The commands that plan and simulate experiments."""
