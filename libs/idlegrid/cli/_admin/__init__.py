"""The commands that look after a grid."""
