"""Evaluation data: public sets, generated mosaics, photographs and simulated markers."""
