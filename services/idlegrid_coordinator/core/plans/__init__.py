"""Describing what is left of an application to the scheduler, which plans it."""
