"""Survival bandits: policies, simulation, design and inference."""
