"""What a replica remembers so as to ask the coordinators less. All of it may be lost."""
