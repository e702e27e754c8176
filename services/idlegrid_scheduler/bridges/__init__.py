"""Sending the jobs that have no room here to other grids and to promoted workers."""
