"""What the warehouse's database holds: its files, their pins, and each user's total."""
