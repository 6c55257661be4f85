"""What the report on a regime says, worked out and put into words. The templates only lay it out."""
