"""What comes after estimation: specification tests, instrument diagnostics and factor analysis."""
