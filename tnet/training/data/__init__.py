"""Reads archives, splits off validation data, and puts frames on the device."""
