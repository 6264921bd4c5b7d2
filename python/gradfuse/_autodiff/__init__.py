"""Transforms, loops and custom derivatives."""
