"""What to write next: statuses and the life of Migrations, decided without I/O."""
