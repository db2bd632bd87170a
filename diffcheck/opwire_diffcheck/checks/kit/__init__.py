"""What the families share: dtype rules, input generators and error bounds."""
