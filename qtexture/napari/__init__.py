"""The napari plugin: one widget, which holds no algorithm."""
