"""Terms for ranking VisDial's options.

Give `--user-dir examples/visdial/option_terms` to `mmdial rank`, and name them in `--mi-terms`.
"""

from . import answerer, classifier, popular

__all__ = ["answerer", "classifier", "popular"]
