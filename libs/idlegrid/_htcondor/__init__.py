"""What only submit and DAG files need: their explanation, their event log, and their files' way back."""
