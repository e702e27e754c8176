"""The ClassAd language, in which jobs and workers describe themselves and each other. It does no I/O."""
