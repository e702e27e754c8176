"""The bridges to other grids, which run as children of a gateway."""
