"""Planning a SMART: its `design`, the `precision` that it will reach, and the `size` that it needs."""
