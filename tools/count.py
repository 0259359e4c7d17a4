"""The same as `crowdnet count`."""

import sys

from crowdnet_tf.cli import main

main(["count", *sys.argv[1:]])
