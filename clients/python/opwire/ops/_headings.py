"""The broad families that users see. A family that is not listed here stands under its own name."""

_PARTS = {
    "activation": "piecewise",
    "arithmetic": "complex_numbers compound divisibility floating_point",
    "comparison": "matching",
    "convolution": "max_pooling pooling",
    "creation": "grids",
    "fft": "stft",
    "indexing": "grouping scattering selecting",
    "layer": "attention normalisation pixels resampling similarity warping",
    "linalg": """blas contraction factorisation least_squares matrix_functions norms point_sets solving
        spectrum""",
    "loss": "class_loss",
    "scan": "calculus",
    "shape": "diagonals joining reordering reshaping",
    "sorting": "distinct",
    "special": "bessel gamma",
    "statistics": "counting covariance quantiles",
}
HEADINGS = {part: heading for heading, parts in _PARTS.items() for part in parts.split()}
