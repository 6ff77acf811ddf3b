"""The default's error model for studies past the size of the likelihood: the method ``"screen"``."""
