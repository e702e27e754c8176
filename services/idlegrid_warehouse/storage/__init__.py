"""The bytes: a folder or a bucket, with uploads under way, live logs and locks."""
