"""Implementations on other libraries, for accuracy and speed comparisons."""
