"""What nodesmith reads from disk at each start. That takes longer than most tests, so they share one copy."""

import functools

from botocore.loaders import Loader

aws_loader = functools.cache(Loader)
