"""What programs and people write in a column of numbers where there is none."""

import re

NO_NUMBER = re.compile(r"(?i)(|n/?a|n\.a\.|nan|null|none|nil|<na>|\\n|#n/a|[?.]|-+)")
