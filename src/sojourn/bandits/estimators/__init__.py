"""From people's records to a posterior for each arm: three ways to keep the risk sets, and one fit."""
