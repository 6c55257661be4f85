"""Three ways to keep the arms' risk sets as people enter and time passes. Each fills a `RiskTable`."""
