"""The same as `crowdnet export`."""

import sys

from crowdnet_tf.cli import main

main(["export", *sys.argv[1:]])
