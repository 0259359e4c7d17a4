import subprocess
import sys

PROGRAM = """
import gc, sys
from crowdnet_tf.cli.start_up import import_tensorflow
import_tensorflow()
print("keras" in sys.modules, "matplotlib" in sys.modules, "scipy.signal" in sys.modules, gc.isenabled())
import matplotlib.figure, scipy.signal, scipy.spatial
"""


def test_what_keras_imports_for_others_is_left_out_and_can_still_be_imported():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "True False False True\n"
