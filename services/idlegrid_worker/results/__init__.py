"""What jobs leave: how they ended, their outputs, logs and checkpoints, kept until the grid has them."""
