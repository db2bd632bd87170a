"""What travels between client, API and worker, and how. Private: the documented formats are the contract."""
