"""The same as `crowdnet evaluate`."""

import sys

from crowdnet_tf.cli import main

main(["evaluate", *sys.argv[1:]])
