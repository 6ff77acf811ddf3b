"""The default's error model for studies past the size of the likelihood: the method ``"screen"``.

The covariances within experiments show which pairs are linked (`within`), and the experiments' means show how
(`between`). `search` weighs the two for each edge, and `pairs` tests what the edges leave for hidden causes.
"""
