"""What each command does, in a file that is named after the command."""
