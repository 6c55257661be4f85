"""Policies: each names what it estimates and how it draws arms. Every file here is searched for them."""
