"""What is settled before any distance is taken: roles, scaling, groups and outcomes."""
