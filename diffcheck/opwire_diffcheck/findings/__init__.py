"""From failing cases to findings: their causes, their smallest inputs, and where they occur."""
