"""How many rows a study needs, found by simulating it. The experiments to run are in `designs`."""
