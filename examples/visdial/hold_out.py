"""Split a dialog file in two: python hold_out.py DIALOGS.json COUNT REST.json HELD_OUT.json"""

import json
import random
import sys
from pathlib import Path

source, count, rest, held_out = sys.argv[1:]
document = json.loads(Path(source).read_bytes())
dialogs = document["data"]["dialogs"]
random.Random(1).shuffle(dialogs)
for path, part in ((rest, dialogs[int(count) :]), (held_out, dialogs[: int(count)])):
    document["data"]["dialogs"] = part
    Path(path).write_text(json.dumps(document))
