"""Quaternion algebra on arrays whose last axis is (real, i, j, k)."""
