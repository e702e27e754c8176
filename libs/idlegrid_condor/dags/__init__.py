"""The parts of a DAG file: its syntax, its statements and the graph that they make."""
