"""The command line. main.py lists the commands, and lazy.py imports the module of the one that is asked for."""
