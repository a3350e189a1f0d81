"""What the commands and the library calls do, one file each."""
