"""Specs, states, messages and limits: what every part of idlegrid agrees on. Nothing here does I/O."""

VERSION = "0.1.0"
