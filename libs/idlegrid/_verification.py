"""Moved."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("idlegrid._security.verification")
