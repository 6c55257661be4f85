"""Reading the long and the wide layout into stages."""
