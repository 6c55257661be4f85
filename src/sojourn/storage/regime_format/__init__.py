"""What a saved regime holds: `records` with stable `tags`, and the `upgrades` of older formats."""
