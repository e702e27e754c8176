"""HTCondor's ways: the shared folder, DAGs' nodes, and jobs' policies."""
