"""What keeps the manual true: its examples' output, its pictures and its reference."""
