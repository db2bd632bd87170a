"""What is tested: a server, or a Python module in a child process."""
