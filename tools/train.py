"""The same as `crowdnet train`."""

import sys

from crowdnet_tf.cli import main

main(["train", *sys.argv[1:]])
