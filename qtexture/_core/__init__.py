"""Validation, preprocessing, compilation and threading, on which every other layer builds."""
