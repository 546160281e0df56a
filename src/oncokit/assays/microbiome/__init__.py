"""Microbiome signatures."""
