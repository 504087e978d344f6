"""Defines the layers that hold other layers."""
