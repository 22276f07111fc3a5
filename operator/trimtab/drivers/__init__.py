"""What speaks to platforms: readers of their inventory, and executors of admitted Migrations."""
