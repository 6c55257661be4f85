"""Times every feature through every interface: see `python -m benchmarks.everything --help`."""
