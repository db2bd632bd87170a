"""What is tested: a server, or a Python module or any program in a child process."""
