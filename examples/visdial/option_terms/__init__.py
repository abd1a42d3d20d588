"""Terms for ranking VisDial's options.

Give `--user-dir examples/visdial/option_terms` to `mmdial rank`, and name them in `--mi-terms`.
"""

from . import answerer, popular

__all__ = ["answerer", "popular"]
