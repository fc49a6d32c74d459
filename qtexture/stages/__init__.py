"""Stages that methods share. Images and feature maps are channels-last float32."""
