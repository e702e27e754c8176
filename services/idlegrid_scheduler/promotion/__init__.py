"""The tree of promoted workers and their recruits."""
