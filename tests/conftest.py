import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("CROWDNET_DATA"):
        pytest.skip("needs the public data sets in CROWDNET_DATA")
    return Path(os.environ["CROWDNET_DATA"])
