"""Moved to checks.reservations."""

from idlegrid_model.checks.reservations import check_length, check_use, hold_of, length_of, whole_requirements

__all__ = ["check_length", "check_use", "hold_of", "length_of", "whole_requirements"]
