"""Mistakes that the data and the case show without any fit."""
